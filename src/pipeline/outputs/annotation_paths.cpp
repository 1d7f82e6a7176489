#include "pipeline/outputs/annotation_paths.h"

#include <algorithm>
#include <cctype>

#include "base/check.h"
#include "base/files.h"
#include "base/os/folders.h"
#include "base/os/paths.h"
#include "base/os/system.h"
#include "pipeline/outputs/overwriting.h"
#include "pipeline/pictures/picture_file.h"
#include "pipeline/pictures/picture_formats.h"

namespace ferrule::stream {
namespace {

constexpr std::string_view kSourceMark = "{source}";
constexpr std::string_view kFrameMark = "{frame}";

bool has_mark(const std::string& text, std::string_view mark) {
  return text.find(mark) != std::string::npos;
}

std::string with_mark_replaced(std::string text, std::string_view mark, const std::string& value) {
  for (size_t at = 0; (at = text.find(mark, at)) != std::string::npos; at += value.size()) {
    text.replace(at, mark.size(), value);
  }
  return text;
}

void add_mark(std::string& path, std::string_view mark) {
  if (!has_mark(path, mark)) path.insert(path.rfind('.'), fmt::format("-{}", mark));
}

}  // namespace

AnnotationPaths::AnnotationPaths(std::string pattern) : pattern_(std::move(pattern)) {
  require(!pattern_.empty(), "annotated frames need a path");
  refuse_address(pattern_);
  is_folder_ = extension_of(pattern_).empty() || os::is_folder(pattern_);
  require(is_jpeg_or_png_name(pattern_) || !has_mark(pattern_, kFrameMark),
          "{} does not end in .jpg or .png, so it cannot have {}", pattern_, kFrameMark);
}

void AnnotationPaths::plan(std::span<const Listed> own, std::shared_ptr<const FilesRead> read) {
  read_ = std::move(read);
  const auto is_still = [](const Listed& source) { return source.kind == SourceKind::Picture; };
  if (!is_folder_) {
    if (!has_mark(folder_of(pattern_), "{")) check_writable(pattern_);
    const bool is_slide_show = names_video() && std::ranges::all_of(own, is_still);
    const bool are_many = own.size() > 1 || std::ranges::any_of(own, &Listed::is_from_folder);
    if (are_many && !is_slide_show) add_mark(pattern_, kSourceMark);
  } else if (!has_mark(pattern_, kSourceMark) && os::status_of(pattern_)) {
    check_writable(pattern_ + "/picture");
  }
  for (const Listed& source : own) planned_.emplace(source.name, make(source));
}

AnnotationPaths::Target AnnotationPaths::take(const Source& source) {
  if (auto planned = planned_.extract(source.name)) return std::move(planned.mapped());
  return make({.address = source.name,
               .kind = source.frame_rate > 0 ? SourceKind::VideoFile : SourceKind::Picture,
               .name = is_address(source.name) ? public_name(source.name) : source.name});
}

std::string AnnotationPaths::picture_path(const Target& target, int64_t frame) const {
  std::string path = with_mark_replaced(target.path, kFrameMark, fmt::format("{:06}", frame));
  check_path(path);
  return path;
}

AnnotationPaths::Target AnnotationPaths::make(const Listed& source) {
  const bool is_still = source.kind == SourceKind::Picture;
  Target target{pattern_};
  if (is_folder_) {
    target.path = os::joined_path(pattern_, kSourceMark);
    target.path += !is_still ? ".mp4" : extension_of(source.address) == ".png" ? ".png" : ".jpg";
  }
  target.is_video = !is_jpeg_or_png_name(target.path);
  const bool has_one_frame = is_still && PictureFile(source.address).pages() == 1;
  if (!target.is_video && !has_one_frame) add_mark(target.path, kFrameMark);
  if (has_mark(target.path, kSourceMark)) {
    target.path = with_mark_replaced(target.path, kSourceMark, stem_for(source));
  } else {
    target.is_slide_show = target.is_video && is_still;
    require(!shared_ || (shared_->is_slide_show && target.is_slide_show),
            "several sources would be written to {}. Put {} in its name, or name a folder",
            pattern_, kSourceMark);
    shared_ = target;
  }
  if (target.is_video) {
    check_path(target.path);
    check_path(partial_name(target.path));
  } else {
    picture_path(target, 0);
  }
  return target;
}

void AnnotationPaths::check_path(const std::string& path) const {
  read_->refuse(path);
  refuse_other_kind(path, OutputKind::Drawing);
}

/// Returns a file stem that is unique to the source, even on a file system that ignores case.
std::string AnnotationPaths::stem_for(const Listed& source) {
  std::string stem = os::parse_path(source.address).stem().string();
  if (source.is_named) {
    stem = source.is_from_folder ? source.name.substr(0, source.name.rfind('/') + 1) + stem
                                 : source.name;
    for (const char separator : os::kSeparators) std::ranges::replace(stem, separator, '-');
  } else if (is_address(source.name)) {
    stem = source.name.substr(source.name.find("://") + 3, 100);
    std::ranges::replace_if(stem, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  }
  // Avoid the temporary name of another source's video.
  if (extension_of(stem) == ".partial") stem[stem.rfind('.')] = '_';
  if (stem.empty() || stem.starts_with('.')) stem.insert(0, "source");
  if (os::names_device(stem)) stem.insert(0, "_");
  std::string own = stem;
  while (!stems_.emplace(without_case(own), 1).second) {
    own = fmt::format("{}_{}", stem, ++stems_[without_case(stem)]);
  }
  return own;
}

}  // namespace ferrule::stream
