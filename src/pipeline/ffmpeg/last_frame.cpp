#include "pipeline/ffmpeg/last_frame.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <random>
#include <span>
#include <vector>

namespace ferrule::stream::FERRULE_FFMPEG {
namespace {

constexpr std::string_view kStartCode("\0\0\1", 3);

bool is_mpeg2(const AVCodecParameters& video) {
  return video.codec_id == AV_CODEC_ID_MPEG1VIDEO || video.codec_id == AV_CODEC_ID_MPEG2VIDEO;
}

/// Without the zeros that may pad a stream. No NAL unit of H.264 or H.265 ends in one.
std::string_view unpadded(const AVPacket& packet) {
  const std::string_view bytes(reinterpret_cast<const char*>(packet.data), packet.size);
  return bytes.substr(0, bytes.find_last_not_of('\0') + 1);
}

const AVPixFmtDescriptor& format_of(const AVFrame& frame) {
  return *FFMPEG(av_pix_fmt_desc_get)(static_cast<AVPixelFormat>(frame.format));
}

size_t checksum_of(const AVFrame& frame) {
  const AVPixFmtDescriptor& format = format_of(frame);
  size_t sum = 0;
  for (int plane = 0; plane < format.nb_components; ++plane) {
    const size_t width = frame.width >> (plane > 0 ? format.log2_chroma_w : 0);
    for (ptrdiff_t y = 0; y < frame.height >> (plane > 0 ? format.log2_chroma_h : 0); ++y) {
      const auto* row =
          reinterpret_cast<const char*>(frame.data[plane] + y * frame.linesize[plane]);
      sum = sum * 31 + std::hash<std::string_view>()({row, width * format.comp[plane].step});
    }
  }
  return sum;
}

/// Records the frame buffers that a decoder allocates. The decoder's `opaque` points here.
struct TrialBuffers {
  /// H.265 refers to at most 16.
  std::array<Ffmpeg<AVFrame>, 17> latest;
  size_t count = 0;
  /// The byte that each new buffer is filled with.
  char filler = 0;

  static int get(AVCodecContext* codec, AVFrame* frame, int flags) {
    auto& self = *static_cast<TrialBuffers*>(codec->opaque);
    const int status = FFMPEG(avcodec_default_get_buffer2)(codec, frame, flags);
    if (status < 0) return status;
    for (const AVBufferRef* buffer : frame->buf) {
      if (buffer != nullptr) std::memset(buffer->data, self.filler, buffer->size);
    }
    self.latest[self.count++ % self.latest.size()].reset(FFMPEG(av_frame_clone)(frame));
    return status;
  }

  /// The decoder replaces a skipped reference frame by a grey one, on which a wrong motion vector
  /// would have no effect. Noise makes it show.
  void cover_with_noise() const {
    std::minstd_rand random;
    for (const Ffmpeg<AVFrame>& frame : latest) {
      if (!frame) continue;
      const int depth = format_of(*frame).comp[0].depth;
      const unsigned valid = depth > 8 ? (1U << (depth - 8)) - 1 : UINT8_MAX;
      std::generate_n(frame->buf[0]->data, frame->buf[0]->size, [&] { return random() & valid; });
    }
  }
};

struct Trial {
  /// A checksum of all the decoded frames.
  size_t checksum = 0;
  /// Whether the last packet gave a frame of its own.
  bool has_last = false;

  bool operator==(const Trial&) const = default;
};

/// `tail` follows the last packet, whose frame's buffer is full of `filler` beforehand.
Trial decode_trial(const AVCodecParameters& video, std::span<const AVPacket* const> packets,
                   const std::string& tail, char filler) {
  constexpr const char* kDoing = "its last frame cannot be checked";
  const AVCodec* decoder = FFMPEG(avcodec_find_decoder)(video.codec_id);
  TrialBuffers buffers;
  const Ffmpeg<AVCodecContext> codec = owned(FFMPEG(avcodec_alloc_context3)(decoder));
  check_ffmpeg(FFMPEG(avcodec_parameters_to_context)(codec.get(), &video), kDoing);
  codec->opaque = &buffers;
  codec->get_buffer2 = TrialBuffers::get;
  codec->error_concealment = 0;
  codec->flags2 |= AV_CODEC_FLAG2_SHOW_ALL;
  check_ffmpeg(FFMPEG(avcodec_open2)(codec.get(), decoder, nullptr), kDoing);

  Trial trial;
  const Ffmpeg<AVFrame> frame = owned(FFMPEG(av_frame_alloc)());
  // Statuses are ignored: damage shows in the pixels, and skipped packets cause errors too.
  const auto decode = [&](const AVPacket* packet) {
    FFMPEG(avcodec_send_packet)(codec.get(), packet);
    while (FFMPEG(avcodec_receive_frame)(codec.get(), frame.get()) >= 0) {
      trial.checksum = trial.checksum * 31 + checksum_of(*frame);
      trial.has_last |= frame->pts == INT64_MAX;
    }
  };
  for (const AVPacket* packet : packets.first(packets.size() - 1)) decode(packet);
  const std::string bytes = std::string(unpadded(*packets.back())) + tail;
  const Ffmpeg<AVPacket> last = owned(FFMPEG(av_packet_alloc)());
  check_ffmpeg(FFMPEG(av_new_packet)(last.get(), static_cast<int>(bytes.size())), kDoing);
  std::ranges::copy(bytes, last->data);
  last->pts = INT64_MAX;
  if (video.codec_id == AV_CODEC_ID_HEVC) buffers.cover_with_noise();
  buffers.filler = filler;
  decode(last.get());
  decode(nullptr);
  return trial;
}

/// Returns nothing if the frames depend on what follows the last packet, or on what its buffer
/// held. The filler bytes are valid samples at any bit depth.
std::optional<Trial> decode_steadily(const AVCodecParameters& video,
                                     std::span<const AVPacket* const> packets) {
  constexpr size_t kTailSize = 64;
  const Trial plain = decode_trial(video, packets, std::string(kTailSize, '\0'), 0);
  for (const char byte : {'\xFF', '\xAA'}) {
    // A whole frame of MPEG-2 or H.261 may end in zeros, and a cut one cannot go on with them.
    const bool may_end_in_zeros = is_mpeg2(video) || video.codec_id == AV_CODEC_ID_H261;
    const std::string tail(kTailSize, may_end_in_zeros ? '\0' : byte);
    if (decode_trial(video, packets, tail, 1) != plain) return std::nullopt;
  }
  return plain;
}

/// Whether the unit after a stream's last start code is one that only follows a whole frame: a
/// delimiter, the end of a sequence or of the stream, or data of a camera's maker.
bool closes_frame(uint8_t header, AVCodecID codec) {
  if (codec == AV_CODEC_ID_H264) return (header & 31) >= 9 && (header & 31) <= 11;
  if (codec == AV_CODEC_ID_HEVC) {
    const int type = header >> 1;
    return (type >= 35 && type <= 37) || type >= 48;
  }
  return header == 0xB7;
}

/// Returns nothing if only decoding the frame can tell.
std::optional<bool> is_cut_by_last_unit(std::string_view frame, AVCodecID codec) {
  // This codec's start codes are not byte-aligned.
  if (codec == AV_CODEC_ID_H261) return std::nullopt;
  const size_t start = frame.rfind(kStartCode);
  if (start == std::string_view::npos) return false;
  const std::string_view unit = frame.substr(start + kStartCode.size());
  if (unit.empty()) return true;
  if (closes_frame(unit[0], codec)) return false;
  if (unit.size() <= (codec == AV_CODEC_ID_HEVC ? 2 : 1)) return true;
  return std::nullopt;
}

}  // namespace

bool LastFrameCheck::suits(const AVCodecParameters& video) {
  if (is_mpeg2(video) || video.codec_id == AV_CODEC_ID_H261) return true;
  // A container that gives sizes has a configuration record, which starts with 1.
  return (video.codec_id == AV_CODEC_ID_H264 || video.codec_id == AV_CODEC_ID_HEVC) &&
         (video.extradata_size == 0 || video.extradata[0] == 0);
}

void LastFrameCheck::see(const AVPacket& packet) {
  constexpr size_t kMostPackets = 600;
  if (unpadded(packet).empty()) return;
  packets_.push_back(owned(FFMPEG(av_packet_clone)(&packet)));
  if ((packet.flags & AV_PKT_FLAG_KEY) != 0 || latest_key_ == nullptr) {
    while (latest_key_ != nullptr && packets_.front().get() != latest_key_) packets_.pop_front();
    latest_key_ = packets_.back().get();
  }
  if (packets_.size() > kMostPackets) {
    packets_.erase(packets_.begin() + (packets_.front().get() == latest_key_ ? 1 : 0));
  }
}

bool LastFrameCheck::is_cut(const AVCodecParameters& video) const {
  if (packets_.empty()) return false;
  if (const std::optional<bool> is_cut =
          is_cut_by_last_unit(unpadded(*packets_.back()), video.codec_id)) {
    return *is_cut;
  }

  // Earlier frames do not change how many bytes the last one needs. So decode only a few, which
  // supply its motion prediction, and decode them all only to confirm a suspected cut.
  constexpr ptrdiff_t kFew = 4;
  std::vector<const AVPacket*> all;
  for (const Ffmpeg<AVPacket>& packet : packets_) all.push_back(packet.get());
  const auto key = std::ranges::find(all, latest_key_);
  std::vector<const AVPacket*> few{*key};
  few.insert(few.end(), all.end() - std::min(kFew, all.end() - key - 1), all.end());
  std::optional<Trial> trial = decode_steadily(video, few);
  if (trial && trial->has_last) return false;
  trial = decode_steadily(video, all);
  // In the other codecs, a second field may be a packet without a frame of its own.
  return !trial || (video.codec_id == AV_CODEC_ID_HEVC && !trial->has_last);
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
