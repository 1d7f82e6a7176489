#include <algorithm>
#include <cmath>
#include <filesystem>
#include <span>

#include "base/block_pool.h"
#include "base/check.h"
#include "base/read_only_file.h"
#include "formats/images/codecs.h"
#include "pipeline/clock.h"
#include "pipeline/ffmpeg/dash.h"
#include "pipeline/ffmpeg/dash_recording.h"
#include "pipeline/ffmpeg/frames.h"
#include "pipeline/ffmpeg/hls.h"
#include "pipeline/ffmpeg/library.h"
#include "pipeline/ffmpeg/loss_check.h"
#include "pipeline/ffmpeg/peek.h"
#include "pipeline/ffmpeg/pipe.h"
#include "pipeline/ffmpeg/segment_demuxer.h"
#include "pipeline/ffmpeg/tap.h"
#include "pipeline/file_peek.h"
#include "pipeline/picture_formats.h"
#include "pipeline/video.h"

namespace ferrule::stream {
namespace {

/// Opening takes longer than a frame, as it waits for a key frame.
constexpr double kOpeningSeconds = 15;
/// FFmpeg tells neither how long DASH's segments are, nor when they have stopped coming.
constexpr double kDashSilentSeconds = 60;
constexpr double kUsualFrameRate = 25;
#if LIBAVFORMAT_VERSION_MAJOR < 59
constexpr auto kClosePart = &AVFormatContext::io_close;
#else
constexpr auto kClosePart = &AVFormatContext::io_close2;
#endif
using ClosePart = std::remove_reference_t<decltype(std::declval<AVFormatContext&>().*kClosePart)>;

class FfmpegReader final : public VideoReader {
 public:
  FfmpegReader(SourceKind kind, std::function<bool()> is_interrupted)
      : kind_(kind), is_interrupted_(std::move(is_interrupted)) {}

  ~FfmpegReader() override {
    const LogMute mute(kind_ == SourceKind::Network);
    dash_.reset();
    recording_.reset();
    container_.reset();
  }

  void open(std::string source, int threads, bool is_from_start) {
    const LogMute mute(kind_ == SourceKind::Network);
    open_container(source, is_from_start);
    const bool has_manifest = manifest_.has_value();
    if (has_manifest) open_recorded_dash(source);
    index_ = FFMPEG(av_find_best_stream)(container_.get(), AVMEDIA_TYPE_VIDEO, -1, -1, nullptr, 0);
    require(index_ >= 0 && (video().disposition & AV_DISPOSITION_ATTACHED_PIC) == 0,
            "it has no video");
    require(!is_format("tty"), "it is text, and not video. Give each source by its own name");
    const AVCodec* decoder = FFMPEG(avcodec_find_decoder)(video().codecpar->codec_id);
    if (decoder == nullptr) {
      fail(ErrorKind::Unsupported, "the installed FFmpeg cannot decode {}",
           FFMPEG(avcodec_get_name)(video().codecpar->codec_id));
    }
    if (!has_segments && !has_manifest)
      is_live = !is_file() && (kind_ == SourceKind::Camera || !has_an_end());
    // A playlist's other renditions would else be fetched too, and waited for.
    for (AVStream* stream : std::span(container_->streams, container_->nb_streams)) {
      if (is_live && has_segments && stream != &video()) stream->discard = AVDISCARD_ALL;
    }
    const double rate = av_q2d(FFMPEG(av_guess_frame_rate)(container_.get(), &video(), nullptr));
    frame_rate = rate > 0 && rate <= 1000 ? rate : kUsualFrameRate;
    is_still_ = kind_ == SourceKind::Picture || is_format("gif") || is_format("apng");
    if (is_format("apng") && is_file() && !pipe_) {
      const Bytes file = read_file(source);
      file_orientation_ = image::png_orientation(
          {reinterpret_cast<const uint8_t*>(file.span.data()), file.span.size()});
    }
    if (tap_ && (is_live || has_segments)) tap_->stop();
    if (!recording_)
      losses_ = std::make_unique<LossCheck>(
          LossCheck::Input{.container = *container_,
                           .video = video(),
                           .path = is_file() ? source : "",
                           .tap = tap_ ? &*tap_ : nullptr,
                           .joins = joins_,
                           .frame_rate = frame_rate,
                           .is_live = is_live,
                           .is_still = is_still_,
                           .is_described_by_header = is_described_by_header()});
    if (repeats_segments) dash_.emplace(source, [this] { return must_give_up(); });

    codec_ = owned(FFMPEG(avcodec_alloc_context3)(decoder));
    check_ffmpeg(FFMPEG(avcodec_parameters_to_context)(codec_.get(), video().codecpar), kDecoding);
    codec_->pkt_timebase = video().time_base;
    codec_->thread_count = threads;
    // A thread for each frame would hold frames back, and Theora's cannot take the new headers of a
    // chained Ogg file.
    if (is_live || decoder->id == AV_CODEC_ID_THEORA) codec_->thread_type = FF_THREAD_SLICE;
    check_ffmpeg(FFMPEG(avcodec_open2)(codec_.get(), decoder, nullptr), kDecoding);
  }

  std::optional<Timed> read() override {
    const LogMute mute(kind_ == SourceKind::Network);
    set_deadline();
    const std::shared_ptr<void> holder = frames_.take(0);
    AVFrame& frame = *static_cast<AVFrame*>(holder.get());
    while (true) {
      const int status = FFMPEG(avcodec_receive_frame)(codec_.get(), &frame);
      if (status >= 0 && !is_made_up(frame)) break;
      if (status >= 0) continue;
      if (status == AVERROR_EOF || (status == AVERROR(EAGAIN) && is_draining_)) {
        if (!refusal_.empty()) fail(ErrorKind::Unsupported, "{}", refusal_);
        restart = restarts_.restart();
        if (is_live && !restart) check(loss_, kNoMoreFrames);
        return std::nullopt;
      }
      if (status != AVERROR(EAGAIN)) note_damage(ffmpeg_error(status));
      if (!is_draining_) feed();
    }
    if (frame.decode_error_flags != 0 || (frame.flags & AV_FRAME_FLAG_CORRUPT) != 0) {
      note_damage("a frame could not be decoded whole");
    }
    has_read_ = true;
    Timed timed{is_still_ ? converter_.still_picture(frame, Alpha::Straight)
                          : converter_.video_picture(frame, holder)};
    timed.picture.orientation = file_orientation_.value_or(orientations_.of(frame, video()));
    const double aspect =
        av_q2d(FFMPEG(av_guess_sample_aspect_ratio)(container_.get(), &video(), &frame));
    if (aspect > 0) pixel_aspect = timed.picture.orientation < 5 ? aspect : 1 / aspect;
    if (frame.best_effort_timestamp != AV_NOPTS_VALUE) {
      timed.time = frame.best_effort_timestamp * av_q2d(video().time_base);
    }
    return timed;
  }

 private:
  struct Manifest {
    std::string text;
    std::string location;
    std::string cookies;
  };

  static constexpr const char* kDecoding = "its video cannot be decoded";
  static constexpr const char* kNoMoreFrames = "it gives no more frames";

  bool is_file() const { return kind_ == SourceKind::VideoFile || kind_ == SourceKind::Picture; }
  AVStream& video() const { return *container_->streams[index_]; }
  bool is_format(std::string_view name) const { return container_->iformat->name == name; }

  bool has_an_end() const {
    if (container_->duration > 0) return true;
    return !is_format("sdp") && container_->pb != nullptr && FFMPEG(avio_size)(container_->pb) > 0;
  }

  /// HLS is silent between segments, for as long as its playlist likes. Its limits are those of
  /// set_playlist_options().
  void set_deadline() {
    if (is_file() || is_format("hls") || recording_) {
      deadline_ = after({});
    } else {
      deadline_ = after(has_segments ? kDashSilentSeconds
                        : has_read_  ? kSilentSeconds
                                     : kOpeningSeconds);
    }
  }

  static void set_playlist_options(FfmpegOptions& options) {
    options.set("rw_timeout", kRequestMicroseconds);
    // The playlist is fetched twice in a segment's time, so this waits for four segments.
    options.set("m3u8_hold_counters", "8");
    // A segment that is fetched ahead gets a second try, and so its failure would mean nothing.
    options.set("http_multiple", "0");
    // A request on a connection that is kept does not come by open_part().
    options.set("http_persistent", "0");
  }

  /// FFmpeg passes over a segment that it cannot open or that holds no video, and takes a playlist
  /// that it cannot fetch again to have ended. This stands between to see those.
  static int open_part(AVFormatContext* container, AVIOContext** part, const char* address,
                       int flags, AVDictionary** options) {
    auto& self = *static_cast<FfmpegReader*>(container->opaque);
    if (self.restarts_.restart()) return AVERROR_EOF;
    const int64_t range_end = end_of_range(options);
    const int status = self.open_part_(container, part, address, flags, options);
    // There is no format yet when the source itself is opened.
    const std::string_view format = container->iformat == nullptr ? "" : container->iformat->name;
    const bool is_hls = format == "hls";
    if (status >= 0 && part == &container->pb && !self.is_file()) self.tap_.emplace(**part);
    const bool is_file_or_http =
        self.kind_ == SourceKind::VideoFile || std::string_view(address).starts_with("http");
    if (status >= 0 && (is_hls || (format.empty() && is_file_or_http))) {
      if (!self.look_into(**part, address, is_hls)) {
        if (part == &container->pb) self.tap_.reset();
        FFMPEG(avio_closep)(part);
        return self.restarts_.restart() || self.manifest_ ? AVERROR_EOF : AVERROR(ENOMEM);
      }
    }
    if (status >= 0 && range_end > 0) {
      const int64_t size = FFMPEG(avio_size)(*part);
      if (size >= 0 && size < range_end) self.note_damage("a part of it is cut off");
    }
    // While it opens, FFmpeg also tries the playlists of renditions that may never be read.
    const bool may_be_unused =
        !self.container_ && std::string_view(address).find(".m3u") != std::string_view::npos;
    if ((is_hls || format == "dash") && !may_be_unused) self.note_request(status);
    return status;
  }

  /// FFmpeg also goes on to the next segment when one's body is shorter than its server has said.
  static auto close_part(AVFormatContext* container, AVIOContext* part) {
    auto& self = *static_cast<FfmpegReader*>(container->opaque);
    if (self.has_segments && part != nullptr && part->error == AVERROR(EIO)) {
      self.note_damage("a part of it is cut off");
    }
    return self.close_part_(container, part);
  }

  /// Returns whether FFmpeg is to go on with it. An exception must not cross FFmpeg's frames.
  bool look_into(AVIOContext& part, const char* address, bool may_be_segment) try {
    const std::optional<std::string> text = peek_text(part);
    if (!text) {
      date_watch_.see_part(address, dates);
      may_be_segment ? joins_.see_part(part) : hold_gif(part);
      check_first_frame(part);
      return true;
    }
    if (!may_be_segment && is_recorded_dash(*text, is_file())) {
      manifest_ = {*text, is_file() ? address : option_of(part, "location"),
                   option_of(part, "cookies")};
      return false;
    }
    joins_.see_playlist(*text);
    if (!is_file()) {
      restarts_.see(address, *text);
      date_watch_.see_playlist(address, *text);
    }
    if (may_be_segment && is_false_segment(*text, address)) {
      note_damage(text->empty() ? "a part of it is empty" : "a part of it is text, and not video");
    }
    return !restarts_.restart();
  } catch (const std::bad_alloc&) {
    return false;
  }

  void check_first_frame(AVIOContext& input) {
    if (has_broken_first_frame(input)) note_damage(kSomeIsMissing);
  }

  void note_request(int status) {
    const int before = std::exchange(loss_, std::min(status, 0));
    // A live source that fails for good is reported as lost instead.
    if (is_live ? before < 0 && status >= 0 : status < 0) {
      note_damage("a segment cannot be read: " + ffmpeg_error(std::min(before, status)));
    }
  }

  static int on_interrupt_check(void* opaque) {
    auto& self = *static_cast<FfmpegReader*>(opaque);
    if (self.must_give_up()) return 1;
    if (self.dash_) self.dash_->pace();
    return self.has_dash_ended();
  }

  bool has_dash_ended() const { return dash_ && dash_->has_ended(); }
  bool must_give_up() const { return is_interrupted_() || Clock::now() > deadline_; }

  int check(int status, std::string_view doing) const {
    if (status < 0 && Clock::now() > deadline_) fail(ErrorKind::File, "{}: it is silent", doing);
    return check_ffmpeg(status, doing);
  }

  /// Opens nothing if it finds a manifest, which it keeps. `single_file` is the manifest whose
  /// segments the source holds, if any.
  void open_container(const std::string& source, bool is_from_start,
                      const Manifest* single_file = nullptr) {
    const char* doing = kind_ == SourceKind::Picture ? "it cannot be opened as a picture"
                                                     : "it cannot be opened as video";
    FfmpegOptions options;
    if (kind_ == SourceKind::Camera) load_ffmpeg_devices();
    auto* format = kind_ == SourceKind::Camera ? FFMPEG(av_find_input_format)("v4l2") : nullptr;
    // Probing takes one with much metadata for a single picture.
    if (is_file() && FilePeek(source).text(1, 3) == "PNG" &&
        picture_format(source) == PictureFormat::Animation) {
      format = FFMPEG(av_find_input_format)("apng");
    }
    if (single_file != nullptr) {
      options.set("format_whitelist", kSegmentFormats);
      if (!single_file->cookies.empty()) options.set("cookies", single_file->cookies.c_str());
    }
    if (is_from_start) options.set("live_start_index", "0");
    if (!is_file()) deadline_ = after(kOpeningSeconds);
    // Over UDP, a busy receiver loses parts of frames.
    options.set("rtsp_flags", "prefer_tcp");
    options.set("allowed_media_types", "video");
    if (source.starts_with("http") && !is_file()) set_playlist_options(options);
    // A "%d" in a picture's name would else stand for a series of files.
    if (kind_ == SourceKind::Picture) options.set("pattern_type", "none");
    // Without the prefix, a file's name with a colon would pass for an address.
    const std::string address = is_file() ? "file:" + source : source;

    std::error_code ignored;
    if (std::filesystem::is_fifo(source, ignored)) {
      pipe_.emplace(source, is_interrupted_);
      tap_.emplace(*pipe_->context());
      hold_gif(*pipe_->context());
      check_first_frame(*pipe_->context());
    }

    AVFormatContext* opening = owned(FFMPEG(avformat_alloc_context)()).release();
    if (pipe_) opening->pb = pipe_->context();
    opening->interrupt_callback = {on_interrupt_check, this};
    opening->opaque = this;
    open_part_ = std::exchange(opening->io_open, open_part);
    close_part_ = std::exchange(opening->*kClosePart, close_part);
    // It frees the context if it fails.
    const int status =
        FFMPEG(avformat_open_input)(&opening, address.c_str(), format, options.get());
    if (manifest_) return;
    check(status, doing);
    container_ = owned(opening);
    has_segments = is_format("hls") || is_format("dash");
    if (has_segments) {
      // Probing may guess a duration, but so far only a playlist that has ended has one.
      is_live = !is_file() && opening->duration <= 0;
      repeats_segments = is_live && is_format("dash");
      set_deadline();
    }
    if (!is_described_by_header()) {
      check(FFMPEG(avformat_find_stream_info)(opening, nullptr), doing);
    }
  }

  /// Where the recording is one file, `source` becomes that.
  void open_recorded_dash(std::string& source) {
    const Manifest found = *std::exchange(manifest_, std::nullopt);
    DashManifest manifest(found.text, found.location);
    const std::optional<Resource> file = manifest.single_file();
    if (!file) {
      recording_.emplace(std::move(manifest), Fetcher(found.cookies, is_interrupted_));
      container_ = recording_->demuxer();
      check(FFMPEG(avformat_find_stream_info)(container_.get(), nullptr), kDecoding);
      return;
    }
    source = file->address.substr(is_file() ? std::string_view("file:").size() : 0);
    open_container(source, false, &found);
    require(!manifest_, "its manifest names another, and no video");
    const int64_t size = FFMPEG(avio_size)(container_->pb);
    if (size >= 0 && size < file->end.value_or(0)) note_damage("the end of the file is missing");
  }

  /// Probing decodes the first frames once more, which is much of a short clip's work.
  bool is_described_by_header() const {
    if (kind_ != SourceKind::VideoFile || !is_format(kMp4Format)) return false;
    return std::ranges::all_of(
        std::span(container_->streams, container_->nb_streams), [](const AVStream* stream) {
          return stream->codecpar->codec_type != AVMEDIA_TYPE_VIDEO ||
                 (stream->nb_frames > 0 && stream->duration > 0 && stream->r_frame_rate.num > 0 &&
                  stream->codecpar->extradata_size > 0);
        });
  }

  void note_damage(const std::string& cause) {
    if (damage.empty()) damage = cause;
  }

  /// A stream may start between two key frames. Most decoders give nothing until the next, but
  /// these two predict from a grey picture.
  bool is_made_up(const AVFrame& frame) {
    constexpr double kLongestWait = 10;
    const AVCodecID codec = codec_->codec_id;
    if (has_read_ || starts_with_key_.value_or(true) || frame.pict_type == AV_PICTURE_TYPE_I ||
        (codec != AV_CODEC_ID_HEVC && codec != AV_CODEC_ID_MPEG4)) {
      return false;
    }
    // A stream without key frames renews its picture a part at a time.
    if (++made_up_frames_ <= kLongestWait * frame_rate) {
      set_deadline();
      return true;
    }
    note_damage(fmt::format("its first {} seconds have no key frame", kLongestWait));
    return false;
  }

  int read_packet() {
    if (!recording_) return FFMPEG(av_read_frame)(container_.get(), packet_.get());
    const int status = recording_->read(video(), *packet_);
    note_damage(recording_->damage());
    return status;
  }

  /// Gives the decoder its next packet, or tells it that there are no more.
  void feed() {
    int status = 0;
    do {
      FFMPEG(av_packet_unref)(packet_.get());
      status = must_give_up() ? AVERROR_EXIT : read_packet();
      if (has_dash_ended()) status = AVERROR_EOF;
      if (status >= 0) note_packet();
    } while (status == AVERROR(EAGAIN) || (status >= 0 && packet_->stream_index != index_));
    if (status < 0) {
      if ((is_live && !has_segments) || is_interrupted_()) check(status, kNoMoreFrames);
      if (losses_) refusal_ = losses_->why_unreadable(status);
      if (!is_live && refusal_.empty()) {
        if (losses_ && damage.empty()) damage = losses_->at_end(status);
      } else if (status != AVERROR_EOF) {
        loss_ = status;
      }
      is_draining_ = true;
    }
    // An empty packet would also pass for the end.
    if (!is_draining_ && (packet_->size == 0 || is_idle_ogg_header())) return;
    status = FFMPEG(avcodec_send_packet)(codec_.get(), is_draining_ ? nullptr : packet_.get());
    if (status < 0) note_damage(ffmpeg_error(status));
  }

  /// Each later part of a chained Ogg file starts with headers, of which the decoder refuses these.
  bool is_idle_ogg_header() const {
    const std::string_view bytes(reinterpret_cast<const char*>(packet_->data), packet_->size);
    return is_format("ogg") && (bytes.starts_with("\x81theora") || bytes.starts_with("OVP80"));
  }

  void note_packet() {
    if (losses_) note_damage(losses_->see(*packet_));
    if (packet_->stream_index != index_) return;
    if (!starts_with_key_) starts_with_key_ = (packet_->flags & AV_PKT_FLAG_KEY) != 0;
    if (dash_ && (packet_->pts != AV_NOPTS_VALUE || packet_->dts != AV_NOPTS_VALUE)) {
      dash_->see_packet(static_cast<double>(packet_->dts) * av_q2d(video().time_base));
    }
  }

  SourceKind kind_;
  std::function<bool()> is_interrupted_;
  /// FFmpeg's own.
  decltype(AVFormatContext::io_open) open_part_ = nullptr;
  ClosePart close_part_ = nullptr;
  /// Why a playlist's latest request failed, as FFmpeg's status; 0 if it did not.
  int loss_ = 0;
  Clock::time_point deadline_ = after({});
  RestartWatch restarts_;
  DateWatch date_watch_;
  JoinWatch joins_;
  /// That of a DASH recording, from when it is found until the recording is opened.
  std::optional<Manifest> manifest_;
  std::optional<DashRecording> recording_;
  /// Why the rest of it cannot be read, which is thrown after the last frame that can.
  std::string refusal_;
  std::optional<DashPacer> dash_;
  std::optional<PipeInput> pipe_;
  std::optional<InputTap> tap_;
  /// Null for a recording, which looks for its own.
  std::unique_ptr<LossCheck> losses_;
  std::shared_ptr<AVFormatContext> container_;
  Ffmpeg<AVCodecContext> codec_;
  Ffmpeg<AVPacket> packet_ = owned(FFMPEG(av_packet_alloc)());
  FrameConverter converter_;
  /// An AVFrame keeps its pixels until the decoder fills it again.
  BlockPool frames_{
      [](size_t) -> std::shared_ptr<void> { return owned(FFMPEG(av_frame_alloc)()); }};
  int index_ = -1;
  Orientations orientations_;
  /// An animated PNG's, which FFmpeg does not read.
  std::optional<int> file_orientation_;
  bool is_still_ = false;
  bool has_read_ = false;
  bool is_draining_ = false;
  std::optional<bool> starts_with_key_;
  int made_up_frames_ = 0;
};

}  // namespace

std::unique_ptr<VideoReader> open_video(const std::string& source, SourceKind kind, int threads,
                                        std::function<bool()> is_interrupted, bool is_from_start) {
  load_ffmpeg();
  auto reader = std::make_unique<FfmpegReader>(kind, std::move(is_interrupted));
  reader->open(source, threads, is_from_start);
  return reader;
}

}  // namespace ferrule::stream
