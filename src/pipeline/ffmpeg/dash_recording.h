#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "pipeline/ffmpeg/dash_manifest.h"
#include "pipeline/ffmpeg/dash_times.h"
#include "pipeline/ffmpeg/fetch.h"
#include "pipeline/ffmpeg/library.h"

namespace ferrule::stream {

/// Gives the packets of a DASH recording's video, a segment at a time. FFmpeg's own demuxer passes
/// in silence over a segment that is missing or cut short, and over some whole ones too.
class DashRecording {
 public:
  /// Opens the first segment that has video, or throws.
  DashRecording(DashManifest manifest, Fetcher fetcher);

  /// Describes the video. It is the first segment's until a packet has been read.
  std::shared_ptr<AVFormatContext> demuxer() const { return demuxer_; }
  /// As av_read_frame(), for the stream of the first demuxer that is `video`.
  int read(const AVStream& video, AVPacket& packet);
  /// The first loss so far, or nothing.
  const std::string& damage() const { return damage_; }

 private:
  /// Returns false after the last.
  bool open_next();
  /// Returns whether it gave a demuxer.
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
  /// Whether any segment is made of several pieces, between which one might be cut.
  bool has_fragments_ = false;
  /// The first of the segments that could not be read since the last that could, and what is wrong
  /// with it. Past the end of a recording, that is no loss.
  std::optional<std::pair<size_t, std::string>> unread_;
  DashTimes times_;
  std::string damage_;
};

}  // namespace ferrule::stream
