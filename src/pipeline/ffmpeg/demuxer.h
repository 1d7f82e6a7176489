#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <utility>
#include "pipeline/clock.h"
#include "pipeline/ffmpeg/dash_pacer.h"
#include "pipeline/ffmpeg/dash_recording.h"
#include "pipeline/ffmpeg/io_hooks.h"
#include "pipeline/ffmpeg/library.h"
#include "pipeline/ffmpeg/loss_check.h"
#include "pipeline/ffmpeg/pipe.h"
#include "pipeline/video/video.h"

namespace ferrule::stream::FERRULE_FFMPEG {

constexpr const char* kCannotDecode = "its video cannot be decoded";

/// Opens a source and reads the compressed packets of its video, with timeouts and checks for lost
/// data. It records what it learns in `state`, which must outlive it.
class Demuxer {
 public:
  Demuxer(SourceKind kind, std::function<bool()> is_interrupted, VideoState& state)
      : kind_(kind),
        is_interrupted_(std::move(is_interrupted)),
        state_(state),
        hooks_(kind, state) {}
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;
  ~Demuxer();

  /// Returns the source that was opened, which differs if a DASH manifest names a single file.
  std::string open(std::string source, bool is_from_start);

  AVFormatContext& container() const { return *container_; }
  AVStream& video() const { return *container_->streams[index_]; }
  bool is_format(std::string_view name) const { return container_->iformat->name == name; }
  bool is_pipe() const { return pipe_.has_value(); }
  /// Whether the frames are pictures or an animation, which may be transparent.
  bool is_still() const {
    return kind_ == SourceKind::Picture || is_format("gif") || is_format("apng");
  }

  /// Restarts the timeout for the next frame. The first frame is allowed longer.
  void set_deadline(bool is_first_frame);
  /// Reads the video's next packet; false at the end. Throws if a camera is lost or on
  /// interruption.
  bool read(AVPacket& packet);
  /// Call after the last frame is decoded. Throws if the source ended because of an error.
  void finish();

 private:
  static int on_interrupt_check(void* opaque);
  bool has_dash_ended() const;
  bool must_give_up() const;
  int check(int status, std::string_view doing) const;

  void open_container(const std::string& source, bool is_from_start,
                      const IoHooks::Manifest* single_file = nullptr);
  void open_recorded_dash(std::string& source);
  bool has_an_end() const;
  bool is_described_by_header() const;

  int read_any_packet(AVPacket& packet);
  void note_packet(const AVPacket& packet);

  SourceKind kind_;
  std::function<bool()> is_interrupted_;
  VideoState& state_;
  Clock::time_point deadline_ = after({});
  std::optional<PipeInput> pipe_;
  IoHooks hooks_;
  std::optional<DashRecording> recording_;
  std::optional<DashPacer> dash_;
  /// Null for a DASH recording, which does its own checks.
  std::unique_ptr<LossCheck> losses_;
  std::shared_ptr<AVFormatContext> container_;
  int index_ = -1;
  /// How much of the file FFmpeg is shown; 0 for all of it.
  uint64_t readable_bytes_ = 0;
  /// FFmpeg's status if the packets of a live source ended with an error; otherwise 0.
  int end_error_ = 0;
  /// Why the rest of the source cannot be read. finish() throws it, after the last readable frame.
  std::string refusal_;
};

}  // namespace ferrule::stream::FERRULE_FFMPEG
