// Whether a video ends before its container's own structure does. FFmpeg takes most such videos to
// have simply ended. The answer is false for a format that has no structure to tell it by.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ferrule::stream {

bool is_truncated(const std::string& path);

/// How far a container's structure has been followed.
struct ContainerWalk {
  /// Where the next element starts.
  uint64_t at = 0;
  /// The type of MP4's latest box.
  std::string box;
  /// Ogg's streams that have begun and not ended.
  int64_t open_streams = 0;
  /// That of Y4M's frames, once two have been seen.
  uint64_t frame_size = 0;
};

/// For a pipe or an address, which cannot be read again. It follows the structure as the bytes
/// pass, and keeps only the first and the latest of them.
class TruncationWatch {
 public:
  void see(uint64_t at, std::string_view bytes);
  /// If the latest bytes were the last. False if the reader has skipped some that would tell.
  bool is_truncated() { return walk_to(latest_at_ + latest_.size()); }

 private:
  bool walk_to(uint64_t end);

  std::string first_;
  std::string latest_;
  uint64_t latest_at_ = 0;
  ContainerWalk walk_;
};

}  // namespace ferrule::stream
