// The segments of the best video representation in a DASH manifest (MPD).
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/ffmpeg/fetch.h"

namespace ferrule::stream::FERRULE_FFMPEG {

/// Whether the text is the manifest of a finished recording. A local file that calls itself live
/// counts too, since nothing adds to it.
bool is_recorded_dash(std::string_view text, bool is_file);

class DashManifest {
 public:
  /// Times are in seconds from the start of the first segment.
  struct Segment {
    Resource resource;
    double start;
    double end;
  };

  /// `location` is the manifest's own address, with "file:" before a path. Throws for a manifest
  /// without video, or with several periods.
  DashManifest(std::string_view text, const std::string& location);

  /// The initialization segment, unless each segment carries its own header.
  const std::optional<Resource>& header() const { return header_; }
  size_t size() const { return size_; }
  Segment segment(size_t index) const;
  /// If the header and all segments are ranges of one file: that file, with the least size that it
  /// must have as the range's end.
  std::optional<Resource> single_file() const;

  /// Whether the manifest states each segment's times. Otherwise they are nominal.
  bool has_timeline() const { return has_timeline_; }
  /// Whether the manifest lists or counts every segment. Otherwise their number follows from the
  /// duration, which is rounded and may be the audio's, so the last segments need not exist.
  bool is_exact() const { return has_timeline_ || !listed_.empty(); }
  /// In seconds; 0 if it is not stated.
  double length() const { return length_; }
  bool is_video_alone() const { return is_video_alone_; }

 private:
  /// Segments of one length, in the manifest's units of time.
  struct Run {
    size_t first_index;
    int64_t start;
    int64_t step;
  };

  void add_run(int64_t start, int64_t step, double count);
  std::string expanded(std::string_view pattern, int64_t number, int64_t time) const;

  std::string id_;
  int64_t bandwidth_ = 0;
  /// The base URL for the segments' addresses.
  std::string base_;
  std::optional<Resource> header_;
  /// A template for the segments' addresses, or a list of them.
  std::string pattern_;
  std::vector<Resource> listed_;
  int64_t first_number_ = 1;
  std::vector<Run> runs_;
  size_t size_ = 0;
  double units_in_second_ = 1;
  double length_ = 0;
  bool has_timeline_ = false;
  bool is_video_alone_ = false;
};

}  // namespace ferrule::stream::FERRULE_FFMPEG
