#pragma once

#include <optional>
#include <string>

#include "pipeline/ffmpeg/continuity.h"
#include "pipeline/ffmpeg/hls.h"
#include "pipeline/ffmpeg/last_frame.h"
#include "pipeline/ffmpeg/library.h"
#include "pipeline/ffmpeg/tap.h"
#include "pipeline/video/truncation.h"

namespace ferrule::stream::FERRULE_FFMPEG {

constexpr const char* kSomeIsMissing = "some of it is missing";
constexpr std::string_view kMp4Format = "mov,mp4,m4a,3gp,3g2,mj2";

/// Watches the packets of a source for losses that FFmpeg does not report. Each method returns the
/// cause of one, or nothing.
class LossCheck {
 public:
  /// Everything that this refers to must outlive the check.
  struct Input {
    const AVFormatContext& container;
    const AVStream& video;
    /// Empty unless the source is a file or a pipe.
    std::string path;
    /// Null for a file, which can be read again.
    InputTap* tap;
    JoinWatch& joins;
    double frame_rate;
    bool is_live;
    bool is_still;
    /// Whether the duration comes from the header, because FFmpeg's probing was skipped.
    bool is_described_by_header;
  };

  explicit LossCheck(Input input);

  /// Takes each packet of any stream.
  std::string see(const AVPacket& packet);
  /// Explains why FFmpeg stopped early with this status, in a source that may well be undamaged.
  std::string why_unreadable(int status) const;
  /// For a source that is not live, once its packets have ended with this status.
  std::string at_end(int status) const;

 private:
  bool is_format(std::string_view name) const { return input_.container.iformat->name == name; }
  FilePeek bytes() const {
    return input_.tap != nullptr ? input_.tap->kept() : FilePeek(input_.path);
  }
  const Ending& ending() const;
  bool is_last_frame_cut() const {
    return last_frame_ && last_frame_->is_cut(*input_.video.codecpar);
  }
  /// Returns whether a transport stream has lost data before this packet.
  bool follow_continuity(const AVPacket& packet);
  void see_video(const AVPacket& packet);
  /// Compares the time reached with the stated duration, for formats that end silently when cut.
  std::string shortfall() const;

  Input input_;
  PacketTiling tiling_;
  std::optional<ContinuityCheck> continuity_;
  std::optional<LastFrameCheck> last_frame_;
  /// Found once, as that may take a walk through the whole file.
  mutable std::optional<Ending> ending_;
  /// The latest time of any packet, in seconds.
  double reached_ = 0;
  /// Where in the input the furthest packet of the video starts.
  int64_t furthest_packet_ = 0;
};

}  // namespace ferrule::stream::FERRULE_FFMPEG
