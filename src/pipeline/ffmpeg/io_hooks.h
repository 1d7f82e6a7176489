#pragma once

#include <optional>
#include <string>

#include "pipeline/ffmpeg/hls.h"
#include "pipeline/ffmpeg/library.h"
#include "pipeline/ffmpeg/tap.h"
#include "pipeline/video/video.h"

namespace ferrule::stream::FERRULE_FFMPEG {

/// Intercepts every part that a demuxer opens and closes: the source itself, playlists and
/// segments. FFmpeg silently skips a segment that it cannot open or that holds no video, and treats
/// a playlist that it cannot fetch again as ended. The hooks record those losses.
class IoHooks {
 public:
  struct Manifest {
    std::string text;
    std::string location;
    std::string cookies;
  };

  IoHooks(SourceKind kind, VideoState& state) : kind_(kind), state_(state) {}
  IoHooks(const IoHooks&) = delete;
  IoHooks& operator=(const IoHooks&) = delete;

  /// Call before the container is opened. The hooks must outlive it.
  void install(AVFormatContext& container);
  /// For a source that FFmpeg does not open itself.
  void watch_pipe(AVIOContext& pipe);
  void finish_opening() { is_opening_ = false; }

  /// Set when the source turns out to be a DASH recording, whose opening is then aborted.
  std::optional<Manifest>& manifest() { return manifest_; }
  /// Null for a file, which can be read again.
  InputTap* tap() { return tap_ ? &*tap_ : nullptr; }
  JoinWatch& joins() { return joins_; }
  const std::optional<VideoState::Restart>& restart() const { return restarts_.restart(); }
  /// FFmpeg's status for a playlist's latest request; 0 if it succeeded.
  int request_error() const { return request_error_; }

 private:
#if LIBAVFORMAT_VERSION_MAJOR < 59
  using CloseResult = void;
  static constexpr auto kClosePart = &AVFormatContext::io_close;
#else
  using CloseResult = int;
  static constexpr auto kClosePart = &AVFormatContext::io_close2;
#endif

  static int open_part(AVFormatContext* container, AVIOContext** part, const char* address,
                       int flags, AVDictionary** options);
  static CloseResult close_part(AVFormatContext* container, AVIOContext* part);
  bool look_into(AVIOContext& part, const char* address, bool may_be_segment);
  void check_first_frame(AVIOContext& input);
  void note_request(int status);

  SourceKind kind_;
  VideoState& state_;
  /// FFmpeg's own functions, which the hooks wrap.
  decltype(AVFormatContext::io_open) open_part_ = nullptr;
  CloseResult (*close_part_)(AVFormatContext*, AVIOContext*) = nullptr;
  bool is_opening_ = true;
  int request_error_ = 0;
  RestartWatch restarts_;
  DateWatch date_watch_;
  JoinWatch joins_;
  std::optional<Manifest> manifest_;
  std::optional<InputTap> tap_;
};

}  // namespace ferrule::stream::FERRULE_FFMPEG
