// Whether a video ends before its container's own structure does. FFmpeg takes most such videos to
// have simply ended. The answer is false for a format that has no structure to tell it by.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "pipeline/file_peek.h"

namespace ferrule::stream {

struct Ending {
  bool is_cut = false;
  /// Where the last of several files starts that have been joined into one, of the formats in which
  /// FFmpeg may stop after the first. Otherwise 0.
  uint64_t next_file = 0;
};

Ending ending_of(FilePeek& file);

/// Whether an MP4 or QuickTime file has its index after its frames.
bool has_index_last(FilePeek& file);

/// For a format that is nothing but its frames, one after another. Its demuxer may drop a last one
/// that is cut off, or fill it up, so the packets are added up and compared with the input's size.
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
  /// That of Y4M's frames, once two have been seen.
  uint64_t frame_size = 0;
};

/// For a pipe or an address, which cannot be read again. It follows the structure as the bytes
/// pass, and keeps only the first and the latest of them.
class TruncationWatch {
 public:
  void see(uint64_t at, std::string_view bytes);
  /// If the latest bytes were the last. It finds nothing if the reader has skipped some that would
  /// tell.
  Ending ending() { return walk_to(latest_at_ + latest_.size()); }
  /// The bytes so far, of which those that are not kept read as empty.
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
