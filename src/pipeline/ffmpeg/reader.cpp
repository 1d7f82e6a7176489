// Decodes a Demuxer's packets into pictures.
#include <optional>
#include <utility>

#include "base/block_pool.h"
#include "base/check.h"
#include "base/read_only_file.h"
#include "formats/images/codecs.h"
#include "pipeline/ffmpeg/binding.h"
#include "pipeline/ffmpeg/demuxer.h"
#include "pipeline/ffmpeg/frames.h"
#include "pipeline/ffmpeg/library.h"

namespace ferrule::stream::FERRULE_FFMPEG {
namespace {

class FfmpegReader final : public VideoReader {
 public:
  FfmpegReader(SourceKind kind, std::function<bool()> is_interrupted)
      : kind_(kind), demuxer_(kind, std::move(is_interrupted), *this) {}

  void open(const std::string& source, int threads, bool is_from_start) {
    const LogMute mute(kind_ == SourceKind::Network);
    const std::string opened = demuxer_.open(source, is_from_start);
    const AVCodec* decoder = FFMPEG(avcodec_find_decoder)(video().codecpar->codec_id);
    if (decoder == nullptr) {
      fail(ErrorKind::Unsupported, "the installed FFmpeg cannot decode {}",
           FFMPEG(avcodec_get_name)(video().codecpar->codec_id));
    }
    if (demuxer_.is_format("apng") && is_file(kind_) && !demuxer_.is_pipe()) {
      const Bytes file = read_file(opened);
      file_orientation_ = image::png_orientation(
          {reinterpret_cast<const uint8_t*>(file.span.data()), file.span.size()});
    }

    codec_ = owned(FFMPEG(avcodec_alloc_context3)(decoder));
    check_ffmpeg(FFMPEG(avcodec_parameters_to_context)(codec_.get(), video().codecpar),
                 kCannotDecode);
    codec_->pkt_timebase = video().time_base;
    codec_->thread_count = threads;
    // Frame threading adds latency, and in Theora it cannot take the new headers of a chained Ogg
    // file.
    if (is_live || decoder->id == AV_CODEC_ID_THEORA) codec_->thread_type = FF_THREAD_SLICE;
    check_ffmpeg(FFMPEG(avcodec_open2)(codec_.get(), decoder, nullptr), kCannotDecode);
  }

  std::optional<Timed> read() override {
    const LogMute mute(kind_ == SourceKind::Network);
    demuxer_.set_deadline(!has_read_);
    const std::shared_ptr<void> holder = frames_.take(0);
    AVFrame& frame = *static_cast<AVFrame*>(holder.get());
    while (true) {
      const int status = FFMPEG(avcodec_receive_frame)(codec_.get(), &frame);
      if (status >= 0 && !lacks_reference(frame)) break;
      if (status >= 0) continue;
      if (status == AVERROR_EOF || (status == AVERROR(EAGAIN) && is_draining_)) {
        demuxer_.finish();
        return std::nullopt;
      }
      if (status != AVERROR(EAGAIN)) note_damage(ffmpeg_error(status));
      if (!is_draining_) feed();
    }
    if (frame.decode_error_flags != 0 || (frame.flags & AV_FRAME_FLAG_CORRUPT) != 0) {
      note_damage("a frame could not be decoded whole");
    }
    has_read_ = true;
    Timed timed{demuxer_.is_still() ? converter_.still_picture(frame, Alpha::Straight)
                                    : converter_.video_picture(frame, holder)};
    timed.picture.orientation = file_orientation_.value_or(orientations_.of(frame, video()));
    const double aspect =
        av_q2d(FFMPEG(av_guess_sample_aspect_ratio)(&demuxer_.container(), &video(), &frame));
    if (aspect > 0) pixel_aspect = timed.picture.orientation < 5 ? aspect : 1 / aspect;
    if (frame.best_effort_timestamp != AV_NOPTS_VALUE) {
      timed.time = frame.best_effort_timestamp * av_q2d(video().time_base);
    }
    return timed;
  }

 private:
  AVStream& video() const { return demuxer_.video(); }

  /// Whether to skip a frame that comes before the stream's first key frame. Most decoders output
  /// nothing until then, but those of H.265 and MPEG-4 predict from a grey picture.
  bool lacks_reference(const AVFrame& frame) {
    constexpr double kLongestWait = 10;
    const AVCodecID codec = codec_->codec_id;
    if (has_read_ || starts_with_key_.value_or(true) || frame.pict_type == AV_PICTURE_TYPE_I ||
        (codec != AV_CODEC_ID_HEVC && codec != AV_CODEC_ID_MPEG4)) {
      return false;
    }
    // A stream with intra refresh has no key frames, so do not wait for ever.
    if (++skipped_frames_ <= kLongestWait * frame_rate) {
      demuxer_.set_deadline(!has_read_);
      return true;
    }
    note_damage(fmt::format("its first {} seconds have no key frame", kLongestWait));
    return false;
  }

  /// Gives the decoder its next packet, or tells it that there are no more.
  void feed() {
    is_draining_ = !demuxer_.read(*packet_);
    if (!is_draining_ && !starts_with_key_) {
      starts_with_key_ = (packet_->flags & AV_PKT_FLAG_KEY) != 0;
    }
    // The decoder would take an empty packet for the end of the stream.
    if (!is_draining_ && (packet_->size == 0 || is_idle_ogg_header())) return;
    const int status =
        FFMPEG(avcodec_send_packet)(codec_.get(), is_draining_ ? nullptr : packet_.get());
    if (status < 0) note_damage(ffmpeg_error(status));
  }

  /// Each later part of a chained Ogg file starts with headers, of which the decoder refuses these.
  bool is_idle_ogg_header() const {
    const std::string_view bytes(reinterpret_cast<const char*>(packet_->data), packet_->size);
    return demuxer_.is_format("ogg") &&
           (bytes.starts_with("\x81theora") || bytes.starts_with("OVP80"));
  }

  SourceKind kind_;
  Demuxer demuxer_;
  Ffmpeg<AVCodecContext> codec_;
  Ffmpeg<AVPacket> packet_ = owned(FFMPEG(av_packet_alloc)());
  FrameConverter converter_;
  /// An AVFrame keeps its pixels until the decoder fills it again.
  BlockPool frames_{
      [](size_t) -> std::shared_ptr<void> { return owned(FFMPEG(av_frame_alloc)()); }};
  Orientations orientations_;
  /// An animated PNG's orientation, which FFmpeg does not read.
  std::optional<int> file_orientation_;
  bool has_read_ = false;
  bool is_draining_ = false;
  std::optional<bool> starts_with_key_;
  int skipped_frames_ = 0;
};

}  // namespace

std::unique_ptr<VideoReader> open_reader(const std::string& source, SourceKind kind, int threads,
                                         std::function<bool()> is_interrupted, bool is_from_start) {
  auto reader = std::make_unique<FfmpegReader>(kind, std::move(is_interrupted));
  reader->open(source, threads, is_from_start);
  return reader;
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
