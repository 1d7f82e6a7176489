#pragma once

#include <map>

#include "pipeline/sources/listing.h"

namespace ferrule::stream {

/// Where each source's annotated frames go, by the pattern of annotate_stage().
class AnnotationPaths {
 public:
  struct Target {
    /// A path for pictures may contain the placeholder {frame}.
    std::string path;
    bool is_video = false;
    /// Whether this is a single video that shows all the still pictures in turn.
    bool is_slide_show = false;
  };

  explicit AnnotationPaths(std::string pattern);

  /// Whether the pattern names a video: it is not a folder, and does not end in .jpg or .png.
  bool names_video() const { return !is_folder_ && !is_jpeg_or_png_name(pattern_); }

  /// As PlanningSink::plan().
  void plan(std::span<const Listed> own, std::shared_ptr<const FilesRead> read);
  /// Call once for each source, whether or not it was passed to plan().
  Target take(const Source& source);
  /// Throws if the file is an input, or exists and was not drawn by Ferrule.
  std::string picture_path(const Target& target, int64_t frame) const;

 private:
  Target make(const Listed& source);
  void check_path(const std::string& path) const;
  std::string stem_for(const Listed& source);

  std::string pattern_;
  bool is_folder_;
  std::shared_ptr<const FilesRead> read_ = std::make_shared<FilesRead>();
  /// Keyed by the source's name.
  std::map<std::string, Target> planned_;
  /// The target that already uses the pattern, if the pattern has no {source}.
  std::optional<Target> shared_;
  /// The file stems in use, in lower case, each with the last number that was appended to it.
  std::map<std::string, int> stems_;
};

}  // namespace ferrule::stream
