#pragma once

#include <optional>

#include "pipeline/ffmpeg/library.h"
#include "pipeline/video/truncation.h"

namespace ferrule::stream::FERRULE_FFMPEG {

/// Sees the bytes that FFmpeg reads from a pipe or an address, to tell whether they were cut off.
class InputTap {
 public:
  /// Nothing must have been read from `input` yet, and nothing may be after the tap is destroyed.
  explicit InputTap(AVIOContext& input);
  InputTap(const InputTap&) = delete;
  InputTap& operator=(const InputTap&) = delete;
  ~InputTap();

  /// Stops watching, for a live or segmented source, which has no end to check.
  void stop() { watch_.reset(); }
  Ending ending();
  /// As TruncationWatch::kept(), and empty once it has stopped.
  FilePeek kept() const { return watch_ ? watch_->kept() : FilePeek(""); }

 private:
  static int read(void* opaque, uint8_t* buffer, int size);

  AVIOContext& input_;
  decltype(AVIOContext::read_packet) read_;
  std::optional<TruncationWatch> watch_{std::in_place};
  bool is_at_end_ = false;
};

}  // namespace ferrule::stream::FERRULE_FFMPEG
