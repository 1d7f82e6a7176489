#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "pipeline/ffmpeg/dash_manifest.h"
#include "pipeline/ffmpeg/dash_times.h"
#include "pipeline/ffmpeg/fetch.h"
#include "pipeline/ffmpeg/library.h"

namespace ferrule::stream::FERRULE_FFMPEG {

/// Reads the packets of a DASH recording's video, a segment at a time. FFmpeg's own demuxer
/// silently skips segments that are missing or truncated, and even some whole ones.
class DashRecording {
 public:
  /// Opens the first segment that has video, or throws.
  DashRecording(DashManifest manifest, Fetcher fetcher);

  /// The current segment's demuxer, which is the first segment's until a packet has been read.
  std::shared_ptr<AVFormatContext> demuxer() const { return demuxer_; }
  /// Like av_read_frame(). `video` is the video stream of the first segment's demuxer.
  int read(const AVStream& video, AVPacket& packet);
  /// The first loss so far, or nothing.
  const std::string& damage() const { return damage_; }

 private:
  /// Returns false after the last segment.
  bool open_next();
  /// Returns whether the segment could be opened.
  bool open(size_t segment);
  bool is_promised(size_t segment) const;
  void note_damage(size_t segment, std::string_view state);
  void note_end();

  DashManifest manifest_;
  Fetcher fetcher_;
  std::string header_;
  std::shared_ptr<AVFormatContext> demuxer_;
  /// The index of the segment after the demuxer's.
  size_t next_ = 0;
  bool has_packet_ = false;
  /// Whether any segment has several fragments, and so could be cut cleanly between two of them.
  bool has_fragments_ = false;
  /// The first unreadable segment since the last readable one, and what is wrong with it. This is
  /// not a loss if it turns out to lie past the end of the recording.
  std::optional<std::pair<size_t, std::string>> unread_;
  DashTimes times_;
  std::string damage_;
};

}  // namespace ferrule::stream::FERRULE_FFMPEG
