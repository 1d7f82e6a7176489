#include "pipeline/ffmpeg/loss_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace ferrule::stream::FERRULE_FFMPEG {

LossCheck::LossCheck(Input input) : input_(std::move(input)) {
  if (!input_.is_live && LastFrameCheck::suits(*input_.video.codecpar)) last_frame_.emplace();
  if (is_format("mpegts") || is_format("hls")) continuity_.emplace();
}

const Ending& LossCheck::ending() const {
  if (!ending_) {
    FilePeek file = bytes();
    ending_ = input_.tap != nullptr ? input_.tap->ending() : ending_of(file);
  }
  return *ending_;
}

bool LossCheck::follow_continuity(const AVPacket& packet) {
  if (!continuity_) return false;
  if (continuity_->see(packet)) {
    FilePeek file = bytes();
    const bool is_join = is_format("hls") ? input_.joins.take_join()
                                          : continuity_->starts_anew(packet, input_.video.id, file);
    if (is_join && !is_last_frame_cut()) continuity_->excuse();
  } else if (continuity_->is_after_break(packet) && is_last_frame_cut()) {
    // If a stream is appended to a truncated one, its counter fits by chance one time in sixteen.
    return true;
  }
  return continuity_->has_loss(false);
}

void LossCheck::see_video(const AVPacket& packet) {
  if (last_frame_) last_frame_->see(packet);
  furthest_packet_ = std::max(furthest_packet_, packet.pos);
  tiling_.see(packet.pos, packet.size);
}

std::string LossCheck::see(const AVPacket& packet) {
  const AVStream& stream = *input_.container.streams[packet.stream_index];
  // A join makes FFmpeg flag only video packets as corrupt, since they do not state their length.
  const bool may_be_join = continuity_ && stream.codecpar->codec_type == AVMEDIA_TYPE_VIDEO;
  bool has_loss = (packet.flags & AV_PKT_FLAG_CORRUPT) != 0 && !may_be_join;
  if (&stream == &input_.video) {
    has_loss |= follow_continuity(packet);
    see_video(packet);
  }
  if (const int64_t time = packet.pts != AV_NOPTS_VALUE ? packet.pts : packet.dts;
      time != AV_NOPTS_VALUE) {
    reached_ = std::max(reached_,
                        (static_cast<double>(time) + packet.duration) * av_q2d(stream.time_base));
  }
  return has_loss ? kSomeIsMissing : "";
}

std::string LossCheck::why_unreadable(int status) const {
  if (is_format("ogg") && (status == AVERROR(EPERM) || status == AVERROR_PATCHWELCOME)) {
    return "it is a chain of Ogg files, and FFmpeg cannot go on from one to the next. Give each "
           "as a source of its own";
  }
  if (ending().next_file > 0 && std::cmp_less(furthest_packet_, ending().next_file)) {
    return "it is several files joined into one, and FFmpeg reads only the first. Give each as a "
           "source of its own";
  }
  if (status != AVERROR_EOF && is_format(kMp4Format) && input_.container.pb->seekable == 0) {
    FilePeek file = bytes();
    if (has_index_last(file)) {
      return "its index is at its end, so it needs seeking, which a pipe or a server without Range "
             "requests does not allow. Give it as a file, or write it with -movflags faststart";
    }
  }
  return {};
}

std::string LossCheck::shortfall() const {
  const AVStream& video = input_.video;
  // The container may last longer than its video, for example because of chapters.
  const double promised = video.duration > 0
                              ? video.duration * av_q2d(video.time_base)
                              : static_cast<double>(input_.container.duration) / AV_TIME_BASE;
  const bool is_promised =
      input_.is_described_by_header ||
      input_.container.duration_estimation_method == AVFMT_DURATION_FROM_STREAM;
  // An AVI that was written to a pipe has this in place of its number of frames.
  constexpr int64_t kUnknownFrames = 1 << 30;
  // A last frame may be shown for longer than its packet says. Where there is no file whose
  // structure can be checked, a short clip gets less benefit of that doubt.
  const bool is_file = !input_.path.empty() && input_.tap == nullptr;
  const double slack = std::max(is_file ? 0.5 : std::min(0.5, promised / 8), 2 / input_.frame_rate);
  const bool is_short = is_promised && video.nb_frames != kUnknownFrames && reached_ > 0 &&
                        reached_ + slack < promised;
  return is_short ? fmt::format("it ends after {:.1f} of its {:.1f} seconds", reached_, promised)
                  : "";
}

std::string LossCheck::at_end(int status) const {
  if (status != AVERROR_EOF) return ffmpeg_error(status);
  if (std::string cause = shortfall(); !cause.empty()) return cause;
  // Most demuxers treat a body that is shorter than its Content-Length as a normal end.
  if (input_.container.pb != nullptr && input_.container.pb->error == AVERROR(EIO)) {
    return "it cannot be read to its end";
  }
  if (continuity_ && continuity_->has_loss(true)) return kSomeIsMissing;
  FilePeek file = bytes();
  if (ending().is_cut || (!is_format("hls") && !input_.is_still && tiling_.is_truncated(file))) {
    return "the end of the file is missing";
  }
  return is_last_frame_cut() ? "its last frame is cut off" : "";
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
