#include "pipeline/ffmpeg/demuxer.h"

#include <algorithm>
#include <filesystem>
#include <span>
#include <utility>

#include "base/check.h"
#include "pipeline/ffmpeg/segment_demuxer.h"
#include "pipeline/pictures/picture_formats.h"
#include "pipeline/sources/file_peek.h"

namespace ferrule::stream::FERRULE_FFMPEG {
namespace {

/// Opening takes longer than a frame, as it waits for a key frame.
constexpr double kOpeningSeconds = 15;
/// FFmpeg reports neither the duration of DASH segments, nor that they have stopped coming.
constexpr double kDashSilentSeconds = 60;
constexpr double kUsualFrameRate = 25;
constexpr const char* kNoMoreFrames = "it gives no more frames";

void set_playlist_options(FfmpegOptions& options) {
  options.set("rw_timeout", kRequestMicroseconds);
  // The playlist is fetched twice in a segment's time, so this waits for four segments.
  options.set("m3u8_hold_counters", "8");
  // FFmpeg retries a prefetched segment, so a failed prefetch would be a false alarm.
  options.set("http_multiple", "0");
  // A request on a kept-alive connection would bypass IoHooks.
  options.set("http_persistent", "0");
}

}  // namespace

Demuxer::~Demuxer() {
  const LogMute mute(kind_ == SourceKind::Network);
  dash_.reset();
  recording_.reset();
  container_.reset();
}

std::string Demuxer::open(std::string source, bool is_from_start) {
  open_container(source, is_from_start);
  const bool has_manifest = hooks_.manifest().has_value();
  if (has_manifest) open_recorded_dash(source);
  index_ = FFMPEG(av_find_best_stream)(container_.get(), AVMEDIA_TYPE_VIDEO, -1, -1, nullptr, 0);
  require(index_ >= 0 && (video().disposition & AV_DISPOSITION_ATTACHED_PIC) == 0,
          "it has no video");
  require(!is_format("tty"), "it is text, and not video. Give each source by its own name");
  if (!state_.has_segments && !has_manifest)
    state_.is_live = !is_file(kind_) && (kind_ == SourceKind::Camera || !has_an_end());
  // Otherwise FFmpeg would also fetch, and wait for, a playlist's other renditions.
  for (AVStream* stream : std::span(container_->streams, container_->nb_streams)) {
    if (state_.is_live && state_.has_segments && stream != &video())
      stream->discard = AVDISCARD_ALL;
  }
  const double rate = av_q2d(FFMPEG(av_guess_frame_rate)(container_.get(), &video(), nullptr));
  state_.frame_rate = rate > 0 && rate <= 1000 ? rate : kUsualFrameRate;
  if (hooks_.tap() != nullptr && (state_.is_live || state_.has_segments)) hooks_.tap()->stop();
  if (!recording_)
    losses_ = std::make_unique<LossCheck>(
        LossCheck::Input{.container = *container_,
                         .video = video(),
                         .path = is_file(kind_) ? source : "",
                         .tap = hooks_.tap(),
                         .joins = hooks_.joins(),
                         .frame_rate = state_.frame_rate,
                         .is_live = state_.is_live,
                         .is_still = is_still(),
                         .is_described_by_header = is_described_by_header()});
  if (state_.repeats_segments) dash_.emplace(source, [this] { return must_give_up(); });
  return source;
}

bool Demuxer::has_an_end() const {
  if (container_->duration > 0) return true;
  return !is_format("sdp") && container_->pb != nullptr && FFMPEG(avio_size)(container_->pb) > 0;
}

/// HLS gets no deadline, since its playlist decides how long it is silent between segments.
/// set_playlist_options() limits it instead.
void Demuxer::set_deadline(bool is_first_frame) {
  if (is_file(kind_) || is_format("hls") || recording_) {
    deadline_ = after({});
  } else {
    deadline_ = after(state_.has_segments ? kDashSilentSeconds
                      : is_first_frame    ? kOpeningSeconds
                                          : kSilentSeconds);
  }
}

int Demuxer::on_interrupt_check(void* opaque) {
  auto& self = *static_cast<Demuxer*>(opaque);
  if (self.must_give_up()) return 1;
  if (self.dash_) self.dash_->pace();
  return self.has_dash_ended();
}

bool Demuxer::has_dash_ended() const { return dash_ && dash_->has_ended(); }
bool Demuxer::must_give_up() const { return is_interrupted_() || Clock::now() > deadline_; }

int Demuxer::check(int status, std::string_view doing) const {
  if (status < 0 && Clock::now() > deadline_) fail(ErrorKind::File, "{}: it is silent", doing);
  return check_ffmpeg(status, doing);
}

/// If the source is the manifest of a DASH recording, this leaves it in `hooks_` and opens nothing.
/// `single_file` is the manifest whose segments the source holds, if any.
void Demuxer::open_container(const std::string& source, bool is_from_start,
                             const IoHooks::Manifest* single_file) {
  const char* doing = kind_ == SourceKind::Picture ? "it cannot be opened as a picture"
                                                   : "it cannot be opened as video";
  FfmpegOptions options;
  if (kind_ == SourceKind::Camera) load_ffmpeg_devices();
  auto* format = kind_ == SourceKind::Camera ? FFMPEG(av_find_input_format)("v4l2") : nullptr;
  // Probing mistakes an animated PNG with much metadata for a single picture.
  if (is_file(kind_) && FilePeek(source).text(1, 3) == "PNG" &&
      picture_format(source) == PictureFormat::Animation) {
    format = FFMPEG(av_find_input_format)("apng");
  }
  if (single_file != nullptr) {
    options.set("format_whitelist", kSegmentFormats);
    if (!single_file->cookies.empty()) options.set("cookies", single_file->cookies.c_str());
  }
  if (is_from_start) options.set("live_start_index", "0");
  if (!is_file(kind_)) deadline_ = after(kOpeningSeconds);
  // Over UDP, a busy receiver loses parts of frames.
  options.set("rtsp_flags", "prefer_tcp");
  options.set("allowed_media_types", "video");
  if (source.starts_with("http") && !is_file(kind_)) set_playlist_options(options);
  // Otherwise a "%d" in a picture's name would stand for a series of files.
  if (kind_ == SourceKind::Picture) options.set("pattern_type", "none");
  // Without the prefix, a file's name with a colon would pass for an address.
  std::string address = is_file(kind_) ? "file:" + source : source;
  if (readable_bytes_ > 0) address = fmt::format("subfile,,end,{},,:{}", readable_bytes_, address);

  std::error_code ignored;
  if (std::filesystem::is_fifo(source, ignored)) {
    pipe_.emplace(source, is_interrupted_);
    hooks_.watch_pipe(*pipe_->context());
  }

  AVFormatContext* opening = owned(FFMPEG(avformat_alloc_context)()).release();
  if (pipe_) opening->pb = pipe_->context();
  opening->interrupt_callback = {on_interrupt_check, this};
  hooks_.install(*opening);
  // avformat_open_input frees the context if it fails.
  const int status = FFMPEG(avformat_open_input)(&opening, address.c_str(), format, options.get());
  if (hooks_.manifest()) return;
  if (status == AVERROR_INVALIDDATA && is_file(kind_) && !pipe_ && readable_bytes_ == 0) {
    // FFmpeg 6.0 refuses joined MP4 files altogether, where other versions read the first.
    FilePeek file(source);
    readable_bytes_ = start_of_second_mp4(file);
    if (readable_bytes_ > 0) return open_container(source, is_from_start, single_file);
  }
  check(status, doing);
  container_ = owned(opening);
  hooks_.finish_opening();
  state_.has_segments = is_format("hls") || is_format("dash");
  if (state_.has_segments) {
    // Probing may guess a duration, but so far only a playlist that has ended has one.
    state_.is_live = !is_file(kind_) && opening->duration <= 0;
    state_.repeats_segments = state_.is_live && is_format("dash");
    set_deadline(/*is_first_frame=*/true);
  }
  if (!is_described_by_header()) {
    check(FFMPEG(avformat_find_stream_info)(opening, nullptr), doing);
  }
}

/// If the recording is a single file, `source` is changed to that file.
void Demuxer::open_recorded_dash(std::string& source) {
  const IoHooks::Manifest found = *std::exchange(hooks_.manifest(), std::nullopt);
  DashManifest manifest(found.text, found.location);
  const std::optional<Resource> file = manifest.single_file();
  if (!file) {
    recording_.emplace(std::move(manifest), Fetcher(found.cookies, is_interrupted_));
    container_ = recording_->demuxer();
    check(FFMPEG(avformat_find_stream_info)(container_.get(), nullptr), kCannotDecode);
    return;
  }
  source = file->address.substr(is_file(kind_) ? std::string_view("file:").size() : 0);
  open_container(source, false, &found);
  require(!hooks_.manifest(), "its manifest names another, and no video");
  const int64_t size = FFMPEG(avio_size)(container_->pb);
  if (size >= 0 && size < file->end.value_or(0))
    state_.note_damage("the end of the file is missing");
}

/// Whether probing can be skipped. It decodes the first frames once more, which is much of a short
/// clip's work.
bool Demuxer::is_described_by_header() const {
  if (kind_ != SourceKind::VideoFile || !is_format(kMp4Format)) return false;
  // FFmpeg 6.1 copies a stream's rotation to where 6.0 keeps it only as it probes.
  if (LIBAVFORMAT_VERSION_MAJOR == 60 && AV_VERSION_MINOR(FFMPEG(avformat_version)()) > 3) {
    return false;
  }
  return std::ranges::all_of(
      std::span(container_->streams, container_->nb_streams), [](const AVStream* stream) {
        return stream->codecpar->codec_type != AVMEDIA_TYPE_VIDEO ||
               (stream->nb_frames > 0 && stream->duration > 0 && stream->r_frame_rate.num > 0 &&
                stream->codecpar->extradata_size > 0);
      });
}

int Demuxer::read_any_packet(AVPacket& packet) {
  if (!recording_) return FFMPEG(av_read_frame)(container_.get(), &packet);
  const int status = recording_->read(video(), packet);
  state_.note_damage(recording_->damage());
  return status;
}

void Demuxer::note_packet(const AVPacket& packet) {
  if (losses_) state_.note_damage(losses_->see(packet));
  if (packet.stream_index != index_) return;
  if (dash_ && (packet.pts != AV_NOPTS_VALUE || packet.dts != AV_NOPTS_VALUE)) {
    dash_->see_packet(static_cast<double>(packet.dts) * av_q2d(video().time_base));
  }
}

bool Demuxer::read(AVPacket& packet) {
  int status = 0;
  do {
    FFMPEG(av_packet_unref)(&packet);
    status = must_give_up() ? AVERROR_EXIT : read_any_packet(packet);
    if (has_dash_ended()) status = AVERROR_EOF;
    if (status >= 0) note_packet(packet);
  } while (status == AVERROR(EAGAIN) || (status >= 0 && packet.stream_index != index_));
  if (status >= 0) return true;

  if ((state_.is_live && !state_.has_segments) || is_interrupted_()) check(status, kNoMoreFrames);
  if (losses_) refusal_ = losses_->why_unreadable(status);
  if (!state_.is_live && refusal_.empty()) {
    if (losses_ && state_.damage.empty()) state_.damage = losses_->at_end(status);
  } else if (status != AVERROR_EOF) {
    end_error_ = status;
  }
  return false;
}

void Demuxer::finish() {
  if (!refusal_.empty()) fail(ErrorKind::Unsupported, "{}", refusal_);
  state_.restart = hooks_.restart();
  if (state_.is_live && !state_.restart) {
    check(end_error_ != 0 ? end_error_ : hooks_.request_error(), kNoMoreFrames);
  }
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
