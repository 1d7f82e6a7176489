#include "pipeline/ffmpeg/dash_recording.h"

#include <algorithm>
#include <array>

#include "base/check.h"
#include "pipeline/ffmpeg/segment_demuxer.h"
#include "pipeline/video/truncation.h"

namespace ferrule::stream::FERRULE_FFMPEG {
namespace {

constexpr int kAttempts = 3;

std::string state_of(int status) {
  if (status == AVERROR(ENOENT) || status == AVERROR_HTTP_NOT_FOUND) return "is missing";
  return "cannot be read: " + ffmpeg_error(status);
}

bool is_cut(std::string_view segment) {
  FilePeek bytes = FilePeek::of_bytes(segment);
  return ending_of(bytes).is_cut;
}

/// Whether the segment has just one MP4 fragment, or one WebM cluster.
bool is_one_piece(std::string_view segment) {
  return std::ranges::any_of(std::array{"moof", "\x1F\x43\xB6\x75"}, [&](const char* mark) {
    const size_t first = segment.find(mark);
    return first != std::string_view::npos &&
           segment.find(mark, first + 1) == std::string_view::npos;
  });
}

}  // namespace

DashRecording::DashRecording(DashManifest manifest, Fetcher fetcher)
    : manifest_(std::move(manifest)), fetcher_(std::move(fetcher)) {
  if (manifest_.header()) {
    Fetched header = fetcher_.fetch(*manifest_.header(), kAttempts);
    if (header.status < 0) {
      fail(ErrorKind::File, "its initialization segment {}", state_of(header.status));
    }
    header_ = std::move(header.bytes);
  }
  if (!open_next()) {
    fail(ErrorKind::File, "its first segment {}", unread_ ? unread_->second : "is not read");
  }
}

void DashRecording::note_damage(size_t segment, std::string_view state) {
  if (!damage_.empty()) return;
  damage_ =
      fmt::format("its segment at {:.1f} seconds {}", manifest_.segment(segment).start, state);
}

bool DashRecording::is_promised(size_t segment) const {
  return manifest_.is_exact() || manifest_.segment(segment).start < manifest_.length();
}

bool DashRecording::open(size_t segment) {
  // A server may answer with any error for a segment that does not exist.
  const int attempts = !unread_ && is_promised(segment) ? kAttempts : 1;
  const Fetched fetched = fetcher_.fetch(manifest_.segment(segment).resource, attempts);
  const bool is_short =
      fetched.status < 0 ? !fetched.bytes.empty() : fetched.bytes.empty() || is_cut(fetched.bytes);
  // An HTML error page starts with a tag.
  const bool is_page = fetched.bytes.starts_with('<');
  demuxer_ = fetched.bytes.empty() || is_page ? nullptr : open_segment(header_ + fetched.bytes);
  if (unread_ && (demuxer_ || is_short)) note_damage(unread_->first, unread_->second);
  if (is_short) note_damage(segment, "is cut off");
  if (demuxer_) {
    unread_.reset();
    has_fragments_ = has_fragments_ || !is_one_piece(fetched.bytes);
  } else if (!unread_) {
    unread_ = {segment, is_short             ? "is cut off"
                        : fetched.status < 0 ? state_of(fetched.status)
                                             : "holds no video"};
  }
  return demuxer_ != nullptr;
}

bool DashRecording::open_next() {
  // Give up after this many failures, since a manifest may list millions of unwritten segments.
  const size_t patience = manifest_.is_exact() ? 1000 : 100;
  has_packet_ = false;
  for (const size_t end = std::min(manifest_.size(), next_ + patience);
       next_ < end && !fetcher_.is_interrupted();) {
    if (open(next_++)) return true;
  }
  demuxer_.reset();
  return false;
}

void DashRecording::note_end() {
  if (unread_ && is_promised(unread_->first) &&
      (manifest_.is_exact() || times_.leaves_room(manifest_))) {
    note_damage(unread_->first, unread_->second);
  }
  if (!damage_.empty()) return;
  if (const std::optional<double> gap = times_.first_gap(manifest_, has_fragments_)) {
    damage_ = fmt::format("frames are missing at {:.1f} seconds", *gap);
  }
}

int DashRecording::read(const AVStream& video, AVPacket& packet) {
  while (demuxer_) {
    FFMPEG(av_packet_unref)(&packet);
    if (const int status = FFMPEG(av_read_frame)(demuxer_.get(), &packet); status < 0) {
      if (!has_packet_ || status != AVERROR_EOF) {
        note_damage(next_ - 1, has_packet_ ? state_of(status) : "holds no video");
      }
      if (!open_next()) note_end();
      continue;
    }
    const AVStream& stream = *demuxer_->streams[packet.stream_index];
    if (stream.id != video.id || stream.codecpar->codec_type != AVMEDIA_TYPE_VIDEO) continue;
    has_packet_ = true;
    if ((packet.flags & AV_PKT_FLAG_CORRUPT) != 0) note_damage(next_ - 1, "is cut off");
    FFMPEG(av_packet_rescale_ts)(&packet, stream.time_base, video.time_base);
    packet.stream_index = video.index;
    if (packet.pts != AV_NOPTS_VALUE) {
      const double unit = av_q2d(video.time_base);
      const int64_t decoded = packet.dts != AV_NOPTS_VALUE ? packet.dts : packet.pts;
      times_.see(next_ - 1, {packet.pts * unit, decoded * unit, packet.duration * unit});
    }
    return 0;
  }
  return fetcher_.is_interrupted() ? AVERROR_EXIT : AVERROR_EOF;
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
