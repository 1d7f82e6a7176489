#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>
#include <set>

#include "base/check.h"
#include "base/files.h"
#include "base/names.h"
#include "ferrule/stream.h"
#include "image/draw.h"
#include "image/files.h"
#include "stream/video.h"

namespace ferrule::stream {
namespace {

constexpr std::string_view kSourceMark = "{source}";
constexpr std::string_view kFrameMark = "{frame}";
/// Of a video that is made of pictures.
constexpr double kSlideRate = 25;

std::string with_mark_replaced(std::string text, std::string_view mark, const std::string& value) {
  for (size_t at = 0; (at = text.find(mark, at)) != std::string::npos; at += value.size()) {
    text.replace(at, mark.size(), value);
  }
  return text;
}

Tensor annotated(const Frame& frame) {
  Tensor rgb = to_rgb(frame.picture);
  // The best go on top.
  for (auto found = frame.detections.rbegin(); found != frame.detections.rend(); ++found) {
    const auto [left, top, right, bottom] = found->box;
    const std::string name =
        image::can_draw(found->label) ? found->label : std::to_string(found->class_id);
    image::draw_box(rgb, {left, top, right, bottom}, found->class_id,
                    fmt::format("{} {:.2f}", name, found->score));
  }
  return rgb;
}

class AnnotateStage final : public Stage {
 public:
  explicit AnnotateStage(std::string path) : pattern_(std::move(path)) {
    require(!pattern_.empty(), "annotated frames need a path");
    is_folder_ = is_folder_name(pattern_);
    if (is_folder_ || is_picture_name(pattern_)) return;
    require(pattern_.find(kFrameMark) == std::string::npos,
            "{} is a video, so its name cannot have {}", pattern_, kFrameMark);
    make_video_writer(pattern_, kSlideRate);
  }

  std::vector<std::string> outputs() const override { return {}; }

  void init() override {
    if (is_folder_) {
      make_folder(pattern_);
    } else if (folder_of(pattern_).find('{') == std::string::npos) {
      check_writable(pattern_);
    }
  }

  bool process(Ports& ports) override {
    const std::optional<Frame> frame = ports.receive();
    if (!frame) return false;
    close_ended_sources();
    auto found = targets_.find(frame->source);
    if (found == targets_.end())
      found = targets_.emplace(frame->source, target_for(*frame->source)).first;
    const Target& target = found->second;
    const Tensor rgb = annotated(*frame);
    if (VideoWriter* video = target.video ? target.video.get() : slides_.get()) {
      video->write(rgb, frame->timestamp);
      return true;
    }
    const std::string path =
        with_mark_replaced(target.path, kFrameMark, fmt::format("{:06}", frame->number));
    make_folder(folder_of(path));
    write_file(path, bytes_of(extension_of(path) == ".png" ? image::encode_png(rgb)
                                                           : image::encode_jpeg(rgb)));
    return true;
  }

  /// One video's failure does not keep the others from being finished.
  void shut_down() override {
    std::exception_ptr first;
    const auto finish = [&](VideoWriter* video) {
      try {
        if (video != nullptr) video->finish();
      } catch (const Error&) {
        if (!first) first = std::current_exception();
      }
    };
    for (const auto& [source, target] : targets_) finish(target.video.get());
    finish(slides_.get());
    if (first) std::rethrow_exception(first);
  }

 private:
  struct Target {
    std::string path;
    std::unique_ptr<VideoWriter> video;
  };

  void close_ended_sources() {
    for (auto entry = targets_.begin(); entry != targets_.end();) {
      const auto here = entry++;
      if (!here->first.expired()) continue;
      const std::unique_ptr<VideoWriter> video = std::move(here->second.video);
      targets_.erase(here);
      if (video) video->finish();
    }
  }

  /// A name of its own for each source, even where the file system ignores case.
  std::string stem_for(const Source& source) {
    std::string stem = std::filesystem::path(source.name).stem();
    if (is_address(source.name)) {
      stem = source.name.substr(source.name.find("://") + 3, 100);
      std::ranges::replace_if(stem, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    }
    if (stem.empty() || stem.starts_with('.')) stem.insert(0, "source");
    std::string suffix;
    for (int n = 2; !stems_.insert(lower_case(stem + suffix)).second; ++n)
      suffix = fmt::format("_{}", n);
    return stem + suffix;
  }

  Target target_for(const Source& source) {
    const bool is_still = source.frame_rate <= 0;
    std::string path = pattern_;
    if (is_folder_) {
      path = std::filesystem::path(path) / kSourceMark;
      path += !is_still ? ".mp4" : extension_of(source.name) == ".png" ? ".png" : ".jpg";
    }
    const bool is_shared = path.find(kSourceMark) == std::string::npos;
    const bool is_video = !is_picture_name(path);
    if (!is_video && !is_still && path.find(kFrameMark) == std::string::npos) {
      path.insert(path.rfind('.'), fmt::format("-{}", kFrameMark));
    }
    if (!is_shared) path = with_mark_replaced(path, kSourceMark, stem_for(source));
    check_not_read(path, {source.name});
    const bool is_slide = is_shared && is_video && is_still;
    if (is_slide && slides_) return {};
    require(!is_shared || !std::exchange(is_path_taken_, true),
            "several sources would be written to {}. Put {} in its name, or name a folder",
            pattern_, kSourceMark);
    if (!is_video) return {path};
    make_folder(folder_of(path));
    auto video = make_video_writer(path, is_still ? kSlideRate : source.frame_rate);
    if (!is_slide) return {path, std::move(video)};
    slides_ = std::move(video);
    return {};
  }

  std::string pattern_;
  bool is_folder_ = false;
  bool is_path_taken_ = false;
  std::map<std::weak_ptr<const Source>, Target, std::owner_less<>> targets_;
  /// The one video of all the pictures, if they go to one.
  std::unique_ptr<VideoWriter> slides_;
  std::set<std::string> stems_;
};

}  // namespace

std::unique_ptr<Stage> annotate_stage(const std::string& path) {
  return std::make_unique<AnnotateStage>(path);
}

}  // namespace ferrule::stream
