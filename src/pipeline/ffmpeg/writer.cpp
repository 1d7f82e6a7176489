#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/check.h"
#include "formats/images/files.h"
#include "pipeline/ffmpeg/binding.h"
#include "pipeline/ffmpeg/library.h"
#include "pipeline/outputs/drawn_mark.h"
#include "vision/preprocess/pictures.h"

namespace ferrule::stream::FERRULE_FFMPEG {
namespace {

/// Prefers H.264 if the container allows it, because most players can play it.
const AVCodec* encoder_for(const AVOutputFormat& format) {
  const AVCodec* h264 = FFMPEG(avcodec_find_encoder_by_name)("libx264");
  if (h264 != nullptr &&
      (format.video_codec == AV_CODEC_ID_MPEG2VIDEO ||
       FFMPEG(avformat_query_codec)(&format, h264->id, FF_COMPLIANCE_NORMAL) == 1)) {
    return h264;
  }
  // Other encoders of H.264 need hardware.
  return FFMPEG(avcodec_find_encoder)(format.video_codec == AV_CODEC_ID_H264 ? AV_CODEC_ID_MPEG4
                                                                             : format.video_codec);
}

/// A video's first packet, with the mark as user data if its codec has that. Some containers have
/// no metadata, and MP4's is written only at the end.
std::string with_drawn_mark(std::string packet, AVCodecID codec) {
  using namespace std::string_literals;
  const std::string mark(kDrawnMark);
  switch (codec) {
    case AV_CODEC_ID_H264:
      return "\0\0\0\1\x06\x05\x10"s + mark + "\x80" + packet;
    case AV_CODEC_ID_HEVC:
      return "\0\0\0\1\x4e\x01\x05\x10"s + mark + "\x80" + packet;
    case AV_CODEC_ID_MJPEG:
      // As a comment, after the picture's start and its JFIF header.
      return packet.insert(std::min(packet.find("\xFF\xDB"), packet.size()),
                           "\xFF\xFE\0\x12"s + mark);
    case AV_CODEC_ID_MPEG1VIDEO:
    case AV_CODEC_ID_MPEG2VIDEO:
    case AV_CODEC_ID_MPEG4: {
      const size_t picture = packet.find(codec == AV_CODEC_ID_MPEG4 ? "\0\0\1\xb6"s : "\0\0\1\0"s);
      return picture == std::string::npos ? packet : packet.insert(picture, "\0\0\1\xb2"s + mark);
    }
    default:
      return packet;
  }
}

class FfmpegWriter final : public VideoWriter {
 public:
  FfmpegWriter(const std::string& path, double frame_rate, double pixel_aspect)
      : path_(path),
        partial_(partial_name(path)),
        doing_("cannot write " + path),
        rate_(FFMPEG(av_d2q)(frame_rate, UINT16_MAX)),
        pixel_aspect_(FFMPEG(av_d2q)(pixel_aspect, UINT8_MAX)) {
    auto* format = FFMPEG(av_guess_format)(nullptr, extension_of(path).c_str(), nullptr);
    if (format != nullptr && (format->flags & AVFMT_NOFILE) == 0) {
      encoder_ = encoder_for(*format);
      if (encoder_ == nullptr && format->video_codec != AV_CODEC_ID_NONE) {
        fail(ErrorKind::Unsupported,
             "{}: the installed FFmpeg cannot encode {}. Use .mp4, .mkv, .jpg or .png", doing_,
             FFMPEG(avcodec_get_name)(format->video_codec));
      }
    }
    require(encoder_ != nullptr && encoder_->type == AVMEDIA_TYPE_VIDEO &&
                encoder_->id != AV_CODEC_ID_GIF && encoder_->id != AV_CODEC_ID_PNG,
            "{}: its extension is not one for video or pictures. Use .mp4, .mkv, .jpg or .png",
            doing_);
    AVFormatContext* container = nullptr;
    check(FFMPEG(avformat_alloc_output_context2)(&container, format, nullptr, nullptr));
    container_.reset(container);
  }

  ~FfmpegWriter() override {
    std::error_code ignored;
    if (container_->pb != nullptr && !has_header_) std::filesystem::remove(partial_, ignored);
  }

  void write(const Tensor& given, double timestamp) override {
    if (!has_header_) begin(static_cast<int>(given.shape()[1]), static_cast<int>(given.shape()[0]));
    const auto [width, height] = size_;
    const Tensor rgb = given.shape()[0] == height && given.shape()[1] == width
                           ? given
                           : vision::letterboxed(image::picture_of(given), width, height);
    check(FFMPEG(av_frame_make_writable)(frame_.get()));
    update_scaler(scaler_, width, height, AV_PIX_FMT_RGB24, frame_->width, frame_->height,
                  frame_->format);
    const std::array<const uint8_t*, 4> planes{rgb.data<uint8_t>()};
    const std::array<int, 4> strides{width * 3};
    check(FFMPEG(sws_scale)(scaler_.get(), planes.data(), strides.data(), 0, height, frame_->data,
                            frame_->linesize));
    // Frames that were dropped leave a gap, so that the video keeps time.
    const int64_t ticks = std::llround(timestamp / av_q2d(codec_->time_base));
    frame_->pts = timestamp > std::exchange(last_timestamp_, timestamp)
                      ? std::max(frame_->pts + 1, ticks)
                      : frame_->pts + ticks_per_frame_;
    encode(frame_.get());
  }

  void finish() override {
    if (!has_header_) return;
    encode(nullptr);
    check(FFMPEG(av_write_trailer)(container_.get()));
    check(FFMPEG(avio_closep)(&container_->pb));
    ensure_drawn_mark(partial_);
    std::error_code error;
    std::filesystem::rename(partial_, path_, error);
    if (error)
      fail(ErrorKind::File, "{}: {}. The video is in {}", doing_, error.message(), partial_);
  }

 private:
  void check(int status) const { check_ffmpeg(status, doing_); }

  void begin(int width, int height) {
    size_ = {width, height};
    // A finer time base keeps a variable frame rate, if the container supports that.
    const bool may_vary = (encoder_->id == AV_CODEC_ID_H264 || encoder_->id == AV_CODEC_ID_VP9) &&
                          std::string_view(container_->oformat->name) != "avi";
    ticks_per_frame_ = may_vary ? 8 : 1;
    codec_ = owned(FFMPEG(avcodec_alloc_context3)(encoder_));
    // 4:2:0 chroma subsampling needs even sizes.
    frame_->width = codec_->width = width + width % 2;
    frame_->height = codec_->height = height + height % 2;
    const bool is_jpeg = encoder_->id == AV_CODEC_ID_MJPEG;
    frame_->format = codec_->pix_fmt = is_jpeg ? AV_PIX_FMT_YUVJ420P : AV_PIX_FMT_YUV420P;
    frame_->pts = -1;
    check(FFMPEG(av_frame_get_buffer)(frame_.get(), 0));
    codec_->colorspace = AVCOL_SPC_SMPTE170M;
    codec_->color_range = is_jpeg ? AVCOL_RANGE_JPEG : AVCOL_RANGE_MPEG;
    codec_->sample_aspect_ratio = pixel_aspect_;
    codec_->framerate = rate_;
    codec_->time_base = {rate_.den, rate_.num * ticks_per_frame_};
    codec_->max_b_frames = 0;
    codec_->thread_count = 0;
    if ((container_->oformat->flags & AVFMT_GLOBALHEADER) != 0) {
      codec_->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
    }
    FfmpegOptions options;
    if (encoder_->id == AV_CODEC_ID_H264) {
      options.set("preset", "veryfast");
    } else {
      const double bits_per_pixel = is_jpeg ? 2 : 0.2;
      codec_->bit_rate = std::llround(bits_per_pixel * width * height * av_q2d(rate_));
      options.set("deadline", "realtime");
    }
    check(FFMPEG(avcodec_open2)(codec_.get(), encoder_, options.get()));

    AVStream* video = FFMPEG(avformat_new_stream)(container_.get(), nullptr);
    if (video == nullptr) throw std::bad_alloc();
    video->time_base = codec_->time_base;
    video->sample_aspect_ratio = pixel_aspect_;
    video->avg_frame_rate = rate_;
    check(FFMPEG(avcodec_parameters_from_context)(video->codecpar, codec_.get()));
    check(
        FFMPEG(av_dict_set)(&container_->metadata, "comment", std::string(kDrawnMark).c_str(), 0));
    check(FFMPEG(avio_open)(&container_->pb, ("file:" + partial_).c_str(), AVIO_FLAG_WRITE));
    check(FFMPEG(avformat_write_header)(container_.get(), nullptr));
    has_header_ = true;
  }

  void mark_packet() {
    const std::string marked =
        with_drawn_mark({packet_->data, packet_->data + packet_->size}, encoder_->id);
    check(FFMPEG(av_packet_make_writable)(packet_.get()));
    check(FFMPEG(av_grow_packet)(packet_.get(), static_cast<int>(marked.size()) - packet_->size));
    std::ranges::copy(marked, packet_->data);
  }

  /// A null frame flushes the encoder.
  void encode(const AVFrame* frame) {
    check(FFMPEG(avcodec_send_frame)(codec_.get(), frame));
    while (true) {
      const int status = FFMPEG(avcodec_receive_packet)(codec_.get(), packet_.get());
      if (status == AVERROR(EAGAIN) || status == AVERROR_EOF) return;
      check(status);
      if (!std::exchange(has_packet_, true)) mark_packet();
      // Without a packet duration, players leave out the last frame.
      packet_->duration = ticks_per_frame_;
      FFMPEG(av_packet_rescale_ts)
      (packet_.get(), codec_->time_base, container_->streams[0]->time_base);
      check(FFMPEG(av_interleaved_write_frame)(container_.get(), packet_.get()));
    }
  }

  std::string path_;
  std::string partial_;
  std::string doing_;
  AVRational rate_;
  AVRational pixel_aspect_;
  const AVCodec* encoder_ = nullptr;
  Ffmpeg<AVFormatContext> container_;
  Ffmpeg<AVCodecContext> codec_;
  Ffmpeg<AVFrame> frame_ = owned(FFMPEG(av_frame_alloc)());
  Ffmpeg<AVPacket> packet_ = owned(FFMPEG(av_packet_alloc)());
  Ffmpeg<SwsContext> scaler_;
  std::pair<int, int> size_;
  int ticks_per_frame_ = 1;
  double last_timestamp_ = -HUGE_VAL;
  bool has_header_ = false;
  bool has_packet_ = false;
};

}  // namespace

std::unique_ptr<VideoWriter> make_writer(const std::string& path, double frame_rate,
                                         double pixel_aspect) {
  return std::make_unique<FfmpegWriter>(path, frame_rate, pixel_aspect);
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
