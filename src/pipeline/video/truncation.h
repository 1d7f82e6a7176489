// Detecting a truncated video by walking its container's structure. FFmpeg treats most such videos
// as having ended normally. A format with no structure to check never counts as truncated.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "pipeline/sources/file_peek.h"

namespace ferrule::stream {

struct Ending {
  bool is_cut = false;
  /// If several files have been concatenated, in a format where FFmpeg may stop after the first,
  /// the offset of the last. Otherwise 0.
  uint64_t next_file = 0;
};

Ending ending_of(FilePeek& file);

/// Whether an MP4 or QuickTime file has its index after its frames.
bool has_index_last(FilePeek& file);

/// Where the second of several joined MP4 files starts; 0 for anything else.
uint64_t start_of_second_mp4(FilePeek& file);

/// Detects truncation in a raw format, which is only frames back to back. The demuxer may drop or
/// pad a truncated last frame, so this adds up the packets and compares with the input's size.
class PacketTiling {
 public:
  void see(int64_t at, int64_t size) { end_ = at == end_ && at >= 0 ? at + size : -1; }
  bool is_truncated(FilePeek& file) const;

 private:
  /// -1 once a packet has not started where the one before it ended.
  int64_t end_ = 0;
};

/// How far a container's structure has been followed.
struct ContainerWalk {
  /// Where the next element starts.
  uint64_t at = 0;
  /// As in Ending.
  uint64_t next_file = 0;
  /// The type of MP4's latest box.
  std::string box;
  /// Ogg's streams that have begun and not ended.
  int64_t open_streams = 0;
  /// The size of a Y4M frame, once two have been seen.
  uint64_t frame_size = 0;
};

/// Detects truncation in a pipe or a URL, which cannot be read again. It follows the structure as
/// the bytes pass, and keeps only the first and the latest of them.
class TruncationWatch {
 public:
  void see(uint64_t at, std::string_view bytes);
  /// The verdict if the input ends here. It finds nothing if the reader skipped bytes that it
  /// needs.
  Ending ending() { return walk_to(latest_at_ + latest_.size()); }
  /// A view of the input so far. Ranges that were not kept read as empty.
  FilePeek kept() const;

 private:
  std::optional<std::string> kept_text(uint64_t at, size_t count) const;
  Ending walk_to(uint64_t end);

  std::string first_;
  std::string latest_;
  uint64_t latest_at_ = 0;
  ContainerWalk walk_;
};

}  // namespace ferrule::stream
