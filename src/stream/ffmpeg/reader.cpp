#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/block_pool.h"
#include "base/check.h"
#include "stream/clock.h"
#include "stream/ffmpeg/library.h"
#include "stream/ffmpeg/pipe.h"
#include "stream/video.h"

namespace ferrule::stream {
namespace {

/// How long a camera may be silent before it counts as lost.
constexpr double kSilentSeconds = 5;
/// Opening takes longer, as it waits for a key frame.
constexpr double kOpeningSeconds = 15;
constexpr double kUsualFrameRate = 25;

/// Null if the stream has none.
const int32_t* display_matrix(const AVStream& video) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
  const AVPacketSideData* all = video.codecpar->coded_side_data;
  const int count = video.codecpar->nb_coded_side_data;
#else
  const AVPacketSideData* all = video.side_data;
  const int count = video.nb_side_data;
#endif
  for (const AVPacketSideData& data : std::span(all, count)) {
    if (data.type == AV_PKT_DATA_DISPLAYMATRIX && data.size >= 9 * sizeof(int32_t)) {
      return reinterpret_cast<const int32_t*>(data.data);
    }
  }
  return nullptr;
}

/// The matrix shows the stored point (x, y) at (x m0 + y m3, x m1 + y m4).
int orientation_of(const int32_t* m) {
  if (m == nullptr) return 1;
  if (std::abs(int64_t{m[0]}) >= std::abs(int64_t{m[1]})) {
    return m[0] >= 0 ? (m[4] >= 0 ? 1 : 4) : (m[4] >= 0 ? 2 : 3);
  }
  return m[1] > 0 ? (m[3] > 0 ? 5 : 6) : (m[3] > 0 ? 8 : 7);
}

std::optional<Picture::Format> own_format(const AVFrame& frame) {
  // These have matrices that only FFmpeg knows.
  if (frame.colorspace == AVCOL_SPC_FCC || frame.colorspace == AVCOL_SPC_SMPTE240M) return {};
  switch (frame.format) {
    case AV_PIX_FMT_YUV420P:
    case AV_PIX_FMT_YUVJ420P:
      if (frame.linesize[1] != frame.linesize[2]) return {};
      return Picture::Format::I420;
    case AV_PIX_FMT_NV12:
      return Picture::Format::NV12;
    case AV_PIX_FMT_RGB24:
      return Picture::Format::RGB;
    case AV_PIX_FMT_BGR24:
      return Picture::Format::BGR;
    default:
      return {};
  }
}

bool has_full_range(const AVFrame& frame) {
  const AVPixFmtDescriptor* format =
      FFMPEG(av_pix_fmt_desc_get)(static_cast<AVPixelFormat>(frame.format));
  if (frame.color_range != AVCOL_RANGE_UNSPECIFIED) return frame.color_range == AVCOL_RANGE_JPEG;
  return format->nb_components < 3 || std::string_view(format->name).starts_with("yuvj");
}

class FfmpegReader final : public VideoReader {
 public:
  FfmpegReader(SourceKind kind, std::function<bool()> is_interrupted)
      : kind_(kind), is_interrupted_(std::move(is_interrupted)) {}

  void open(const std::string& source, int threads) {
    open_container(source);
    index_ = FFMPEG(av_find_best_stream)(container_.get(), AVMEDIA_TYPE_VIDEO, -1, -1, nullptr, 0);
    require(index_ >= 0 && (video().disposition & AV_DISPOSITION_ATTACHED_PIC) == 0,
            "it has no video");
    require(!is_format("tty"), "it is text, and not video. Give each source by its own name");
    const AVCodec* decoder = FFMPEG(avcodec_find_decoder)(video().codecpar->codec_id);
    if (decoder == nullptr) {
      fail(ErrorKind::Unsupported, "the installed FFmpeg cannot decode {}",
           FFMPEG(avcodec_get_name)(video().codecpar->codec_id));
    }
    is_live = kind_ == SourceKind::Camera || (kind_ == SourceKind::Network && !has_an_end());
    const double rate = av_q2d(FFMPEG(av_guess_frame_rate)(container_.get(), &video(), nullptr));
    frame_rate = rate > 0 && rate <= 1000 ? rate : kUsualFrameRate;
    orientation_ = orientation_of(display_matrix(video()));

    codec_ = owned(FFMPEG(avcodec_alloc_context3)(decoder));
    check_ffmpeg(FFMPEG(avcodec_parameters_to_context)(codec_.get(), video().codecpar), kDecoding);
    codec_->pkt_timebase = video().time_base;
    codec_->thread_count = threads;
    // A thread for each frame would hold frames back.
    if (is_live) codec_->thread_type = FF_THREAD_SLICE;
    check_ffmpeg(FFMPEG(avcodec_open2)(codec_.get(), decoder, nullptr), kDecoding);
  }

  std::optional<Timed> read() override {
    if (kind_ != SourceKind::VideoFile)
      deadline_ = after(has_read_ ? kSilentSeconds : kOpeningSeconds);
    const std::shared_ptr<void> holder = frames_.take(0);
    AVFrame& frame = *static_cast<AVFrame*>(holder.get());
    for (int status = 0; (status = FFMPEG(avcodec_receive_frame)(codec_.get(), &frame)) < 0;) {
      if (status == AVERROR_EOF || (status == AVERROR(EAGAIN) && is_draining_)) return std::nullopt;
      if (status != AVERROR(EAGAIN)) note_damage(ffmpeg_error(status));
      if (!is_draining_) feed();
    }
    if (frame.decode_error_flags != 0 || (frame.flags & AV_FRAME_FLAG_CORRUPT) != 0) {
      note_damage("a frame could not be decoded whole");
    }
    has_read_ = true;
    Timed timed{picture_of(frame, holder)};
    if (frame.best_effort_timestamp != AV_NOPTS_VALUE) {
      timed.time = frame.best_effort_timestamp * av_q2d(video().time_base);
    }
    return timed;
  }

 private:
  static constexpr const char* kDecoding = "its video cannot be decoded";

  AVStream& video() const { return *container_->streams[index_]; }
  bool is_format(std::string_view name) const { return container_->iformat->name == name; }

  bool has_an_end() const {
    if (container_->duration > 0) return true;
    const bool only_lists_parts = is_format("hls") || is_format("dash") || is_format("sdp");
    return !only_lists_parts && container_->pb != nullptr && FFMPEG(avio_size)(container_->pb) > 0;
  }

  bool must_give_up() const { return is_interrupted_() || Clock::now() > deadline_; }

  int check(int status, std::string_view doing) const {
    if (status < 0 && Clock::now() > deadline_) fail(ErrorKind::File, "{}: it is silent", doing);
    return check_ffmpeg(status, doing);
  }

  void open_container(const std::string& source) {
    constexpr const char* kOpening = "it cannot be opened as video";
    FfmpegOptions options;
    if (kind_ == SourceKind::Camera) load_ffmpeg_devices();
    auto* format = kind_ == SourceKind::Camera ? FFMPEG(av_find_input_format)("v4l2") : nullptr;
    if (kind_ != SourceKind::VideoFile) deadline_ = after(kOpeningSeconds);
    // Over UDP, a busy receiver loses parts of frames.
    options.set("rtsp_flags", "prefer_tcp");
    options.set("allowed_media_types", "video");
    // Without the prefix, a file's name with a colon would pass for an address.
    const std::string address = kind_ == SourceKind::VideoFile ? "file:" + source : source;

    std::error_code ignored;
    if (std::filesystem::is_fifo(source, ignored)) pipe_.emplace(source, is_interrupted_);

    AVFormatContext* opening = owned(FFMPEG(avformat_alloc_context)()).release();
    if (pipe_) opening->pb = pipe_->context();
    opening->interrupt_callback = {
        [](void* self) -> int { return static_cast<FfmpegReader*>(self)->must_give_up(); }, this};
    // It frees the context if it fails.
    check(FFMPEG(avformat_open_input)(&opening, address.c_str(), format, options.get()), kOpening);
    container_.reset(opening);
    if (!is_described_by_header()) {
      check(FFMPEG(avformat_find_stream_info)(opening, nullptr), kOpening);
    }
  }

  /// Probing decodes the first frames once more, which is much of a short clip's work.
  bool is_described_by_header() const {
    if (kind_ != SourceKind::VideoFile || !is_format("mov,mp4,m4a,3gp,3g2,mj2")) return false;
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

  /// Gives the decoder its next packet, or tells it that there are no more.
  void feed() {
    int status = 0;
    do {
      FFMPEG(av_packet_unref)(packet_.get());
      status =
          must_give_up() ? AVERROR_EXIT : FFMPEG(av_read_frame)(container_.get(), packet_.get());
      if (status >= 0) note_packet();
    } while (status == AVERROR(EAGAIN) || (status >= 0 && packet_->stream_index != index_));
    if (status < 0) {
      if (is_live || is_interrupted_()) check(status, "it gives no more frames");
      if (status != AVERROR_EOF) note_damage(ffmpeg_error(status));
      note_early_end();
      is_draining_ = true;
    }
    // An empty packet would also pass for the end.
    if (!is_draining_ && packet_->size == 0) return;
    status = FFMPEG(avcodec_send_packet)(codec_.get(), is_draining_ ? nullptr : packet_.get());
    if (status < 0) note_damage(ffmpeg_error(status));
  }

  void note_packet() {
    if ((packet_->flags & AV_PKT_FLAG_CORRUPT) != 0) note_damage("some of it is missing");
    const int64_t time = packet_->pts != AV_NOPTS_VALUE ? packet_->pts : packet_->dts;
    if (time == AV_NOPTS_VALUE) return;
    const double unit = av_q2d(container_->streams[packet_->stream_index]->time_base);
    reached_ = std::max(reached_, (static_cast<double>(time) + packet_->duration) * unit);
  }

  /// Some formats just end when they are cut off, but have said how long they are.
  void note_early_end() {
    // The whole may be longer than its video, such as by its chapters.
    const double promised = video().duration > 0
                                ? video().duration * av_q2d(video().time_base)
                                : static_cast<double>(container_->duration) / AV_TIME_BASE;
    const bool is_promised = is_described_by_header() ||
                             container_->duration_estimation_method == AVFMT_DURATION_FROM_STREAM;
    if (is_promised && reached_ > 0 && reached_ + std::max(0.5, 2 / frame_rate) < promised) {
      note_damage(fmt::format("it ends after {:.1f} of its {:.1f} seconds", reached_, promised));
    }
  }

  Picture picture_of(const AVFrame& frame, const std::shared_ptr<void>& holder) {
    Picture picture{.width = frame.width, .height = frame.height, .orientation = orientation_};
    if (const std::optional<Picture::Format> format = own_format(frame)) {
      picture.format = *format;
      std::copy_n(frame.data, 3, picture.planes.begin());
      std::copy_n(frame.linesize, 3, picture.strides.begin());
      // With no matrix named it is BT.601, as in FFmpeg's own tools.
      if (frame.colorspace == AVCOL_SPC_BT709) picture.matrix = Picture::Matrix::BT709;
      if (frame.colorspace == AVCOL_SPC_BT2020_NCL || frame.colorspace == AVCOL_SPC_BT2020_CL) {
        picture.matrix = Picture::Matrix::BT2020;
      }
      picture.is_full_range = has_full_range(frame);
      picture.rounds_down = true;
      picture.owner = holder;
      return picture;
    }
    update_scaler(scaler_, frame.width, frame.height, frame.format, frame.width, frame.height,
                  AV_PIX_FMT_RGB24);
    constexpr int kOne = 1 << 16;
    const int* matrix = FFMPEG(sws_getCoefficients)(frame.colorspace);
    FFMPEG(sws_setColorspaceDetails)
    (scaler_.get(), matrix, has_full_range(frame), matrix, 1, 0, kOne, kOne);
    // The scaler may write a little past the end of a row.
    const std::array<int, 4> strides{(frame.width * 3 + 127) / 64 * 64};
    const std::shared_ptr<void> pixels = converted_.take(int64_t{strides[0]} * frame.height);
    const std::array<uint8_t*, 4> planes{static_cast<uint8_t*>(pixels.get())};
    check_ffmpeg(FFMPEG(sws_scale)(scaler_.get(), frame.data, frame.linesize, 0, frame.height,
                                   planes.data(), strides.data()),
                 kDecoding);
    picture.planes[0] = planes[0];
    picture.strides[0] = strides[0];
    picture.owner = pixels;
    return picture;
  }

  SourceKind kind_;
  std::function<bool()> is_interrupted_;
  Clock::time_point deadline_ = after({});
  std::optional<PipeInput> pipe_;
  Ffmpeg<AVFormatContext> container_;
  Ffmpeg<AVCodecContext> codec_;
  Ffmpeg<AVPacket> packet_ = owned(FFMPEG(av_packet_alloc)());
  Ffmpeg<SwsContext> scaler_;
  /// An AVFrame keeps its pixels until the decoder fills it again.
  BlockPool frames_{
      [](size_t) -> std::shared_ptr<void> { return owned(FFMPEG(av_frame_alloc)()); }};
  BlockPool converted_;
  int index_ = -1;
  int orientation_ = 1;
  bool has_read_ = false;
  bool is_draining_ = false;
  /// The latest time of any packet, in seconds.
  double reached_ = 0;
};

}  // namespace

std::unique_ptr<VideoReader> open_video(const std::string& source, SourceKind kind, int threads,
                                        std::function<bool()> is_interrupted) {
  load_ffmpeg();
  auto reader = std::make_unique<FfmpegReader>(kind, std::move(is_interrupted));
  reader->open(source, threads);
  return reader;
}

}  // namespace ferrule::stream
