#pragma once

#include <map>

#include "pipeline/listing.h"

namespace ferrule::stream {

/// Where each source's annotated frames go, by the pattern of annotate_stage().
class AnnotationPaths {
 public:
  struct Target {
    /// One for pictures may have a mark for the frame.
    std::string path;
    bool is_video = false;
    /// Whether it is the one video in which all the pictures follow each other.
    bool is_slide_show = false;
  };

  explicit AnnotationPaths(std::string pattern);

  /// Whether the pattern itself has the extension of no picture, and is no folder.
  bool names_video() const { return !is_folder_ && !is_jpeg_or_png_name(pattern_); }

  /// As PlanningSink::plan().
  void plan(std::span<const Listed> own, std::shared_ptr<const FilesRead> read);
  /// Once for each source, whether it was listed or not.
  Target take(const Source& source);
  /// Throws if that file is read, or is there and was not drawn by Ferrule.
  std::string picture_path(const Target& target, int64_t frame) const;

 private:
  Target make(const Listed& source);
  void check_path(const std::string& path) const;
  std::string stem_for(const Listed& source);

  std::string pattern_;
  bool is_folder_;
  std::shared_ptr<const FilesRead> read_ = std::make_shared<FilesRead>();
  /// By the sources' names.
  std::map<std::string, Target> planned_;
  /// What has taken a pattern that does not tell sources apart.
  std::optional<Target> shared_;
  /// In lower case, each with the last number that was put after it.
  std::map<std::string, int> stems_;
};

}  // namespace ferrule::stream
