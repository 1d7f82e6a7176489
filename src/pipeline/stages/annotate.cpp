#include <map>

#include "base/check.h"
#include "base/files.h"
#include "formats/images/files.h"
#include "pipeline/outputs/annotation_paths.h"
#include "pipeline/outputs/drawn_mark.h"
#include "pipeline/video/video.h"
#include "vision/draw/draw.h"

namespace ferrule::stream {
namespace {

/// The frame rate of a video that is made of still pictures.
constexpr double kSlideRate = 25;

Tensor annotated(const Frame& frame) {
  Tensor rgb = to_rgb(frame.picture);
  // Draw the best detections last, so that they are on top.
  for (auto found = frame.detections.rbegin(); found != frame.detections.rend(); ++found) {
    const auto [left, top, right, bottom] = found->box;
    const std::string name =
        image::can_draw(found->label) ? found->label : std::to_string(found->class_id);
    image::draw_box(rgb, {left, top, right, bottom}, found->class_id,
                    fmt::format("{} {:.2f}", name, found->score));
  }
  return rgb;
}

class AnnotateStage final : public PlanningSink {
 public:
  explicit AnnotateStage(const std::string& pattern) : paths_(pattern) {
    if (paths_.names_video()) make_video_writer(pattern, kSlideRate);
  }

  void plan(std::span<const Listed> own, std::shared_ptr<const FilesRead> read) override {
    paths_.plan(own, std::move(read));
    is_planned_ = true;
  }

  bool process(Ports& ports) override {
    const std::optional<Frame> frame = ports.receive();
    if (!frame) return false;
    // If a user's stage wraps this one, the pipeline has not called plan().
    if (!is_planned_) plan({}, roster_of(ports).files());
    close_ended_sources();
    auto found = outputs_.find(frame->source);
    if (found == outputs_.end()) {
      found = outputs_.emplace(frame->source, open(*frame->source)).first;
    }
    const auto& [target, video] = found->second;
    const Tensor rgb = annotated(*frame);
    if (target.is_video) {
      (target.is_slide_show ? slides_ : video)->write(rgb, frame->timestamp);
      return true;
    }
    const std::string path = paths_.picture_path(target, frame->number);
    make_folder(folder_of(path));
    write_file(path, bytes_of(extension_of(path) == ".png" ? image::encode_png(rgb, kDrawnMark)
                                                           : image::encode_jpeg(rgb, kDrawnMark)));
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
    for (const auto& [source, output] : outputs_) finish(output.video.get());
    finish(slides_.get());
    if (first) std::rethrow_exception(first);
  }

 private:
  struct Output {
    AnnotationPaths::Target target;
    std::unique_ptr<VideoWriter> video;
  };

  Output open(const Source& source) {
    Output output{paths_.take(source)};
    std::unique_ptr<VideoWriter>& video = output.target.is_slide_show ? slides_ : output.video;
    if (output.target.is_video && !video) {
      make_folder(folder_of(output.target.path));
      video = make_video_writer(output.target.path,
                                source.frame_rate > 0 ? source.frame_rate : kSlideRate,
                                source.pixel_aspect);
    }
    return output;
  }

  void close_ended_sources() {
    for (auto entry = outputs_.begin(); entry != outputs_.end();) {
      const auto here = entry++;
      if (!here->first.expired()) continue;
      const std::unique_ptr<VideoWriter> video = std::move(here->second.video);
      outputs_.erase(here);
      if (video) video->finish();
    }
  }

  AnnotationPaths paths_;
  bool is_planned_ = false;
  std::map<std::weak_ptr<const Source>, Output, std::owner_less<>> outputs_;
  std::unique_ptr<VideoWriter> slides_;
};

}  // namespace

std::unique_ptr<Stage> annotate_stage(const std::string& path) {
  return std::make_unique<AnnotateStage>(path);
}

}  // namespace ferrule::stream
