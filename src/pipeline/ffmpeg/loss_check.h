#pragma once

#include <optional>
#include <string>

#include "pipeline/ffmpeg/continuity.h"
#include "pipeline/ffmpeg/hls.h"
#include "pipeline/ffmpeg/last_frame.h"
#include "pipeline/ffmpeg/library.h"
#include "pipeline/ffmpeg/tap.h"
#include "pipeline/truncation.h"

namespace ferrule::stream {

constexpr const char* kSomeIsMissing = "some of it is missing";
constexpr std::string_view kMp4Format = "mov,mp4,m4a,3gp,3g2,mj2";

/// Watches the packets of a source for losses that FFmpeg does not report. Each method returns the
/// cause of one, or nothing.
class LossCheck {
 public:
  /// All that this refers to outlives the check.
  struct Input {
    const AVFormatContext& container;
    const AVStream& video;
    /// Empty unless it is a file or a pipe.
    std::string path;
    /// Null for a file, which can be read again.
    InputTap* tap;
    JoinWatch& joins;
    double frame_rate;
    bool is_live;
    bool is_still;
    /// Whether its duration is its header's, where FFmpeg has not been asked to find it.
    bool is_described_by_header;
  };

  explicit LossCheck(Input input);

  /// Takes each packet of any stream.
  std::string see(const AVPacket& packet);
  /// For a source that may be whole, though its packets have ended early with this status.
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
  /// Returns whether a transport stream has lost something before it.
  bool follow_continuity(const AVPacket& packet);
  void see_video(const AVPacket& packet);
  /// Some formats just end when they are cut off, but have said how long they are.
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

}  // namespace ferrule::stream
