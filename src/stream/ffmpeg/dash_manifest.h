// What a DASH manifest says of one representation's segments.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::stream {

class DashManifest {
 public:
  /// Its times are in seconds.
  struct Segment {
    double start;
    double end;
    /// The start in the manifest's own units, which a segment's name may hold.
    int64_t ticks;
  };

  /// `location` is the manifest's own address. Text that is no manifest gives no segments.
  DashManifest(std::string_view text, std::string location, std::string representation);

  const std::vector<Segment>& segments() const { return segments_; }
  std::string address_of(size_t segment) const;
  /// Only a manifest that is a file itself may name files.
  bool is_local() const { return is_local_; }

  /// Whether it states each segment's times. Otherwise they are nominal, and a template's last
  /// segments need not exist.
  bool has_timeline() const { return has_timeline_; }
  /// Whether it names each segment, all of which must then exist.
  bool is_list() const { return !listed_.empty(); }
  /// In seconds. Unless the video is alone, this may be the length of its sound.
  double length() const { return length_; }
  bool is_video_alone() const { return is_video_alone_; }
  bool has_several_periods() const { return has_several_periods_; }

 private:
  std::string representation_;
  /// The address that those of the segments are relative to.
  std::string base_;
  bool is_local_;
  /// A template for the segments' addresses, or a list of them.
  std::string pattern_;
  std::vector<std::string> listed_;
  int64_t first_number_ = 1;
  int64_t bandwidth_ = 0;
  std::vector<Segment> segments_;
  double length_ = 0;
  bool has_timeline_ = false;
  bool is_video_alone_ = false;
  bool has_several_periods_ = false;
};

/// A recording's manifest, reworded so that FFmpeg reads all of its segments. Nothing for any other
/// text.
std::optional<std::string> reworded_manifest(std::string_view text);

}  // namespace ferrule::stream
