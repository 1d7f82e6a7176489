#include <climits>

#include "base/check.h"
#include "base/limits.h"
#include "pipeline/ffmpeg/binding.h"
#include "pipeline/ffmpeg/frames.h"

namespace ferrule::stream::FERRULE_FFMPEG {

static_assert(kDecoderPadding >= AV_INPUT_BUFFER_PADDING_SIZE);

Picture decode_still(std::string_view padded_file, const char* decoder_name, Alpha alpha) {
  const AVCodec* decoder = FFMPEG(avcodec_find_decoder_by_name)(decoder_name);
  if (decoder == nullptr) {
    fail(ErrorKind::Unsupported, "the installed FFmpeg cannot decode {}", decoder_name);
  }
  if (padded_file.size() > INT_MAX) fail(ErrorKind::Limit, "a picture file cannot pass 2 GiB");
  const auto check = [](int status) {
    require(status >= 0,
            "it is damaged, or of a kind that FFmpeg cannot decode ({}). Convert it to JPEG or PNG",
            ffmpeg_error(status));
  };
  const Ffmpeg<AVCodecContext> codec = owned(FFMPEG(avcodec_alloc_context3)(decoder));
  codec->max_pixels = limits::kPixels;
  // Fail on damage, which decoders would otherwise conceal.
  codec->err_recognition |= AV_EF_EXPLODE;
  check(FFMPEG(avcodec_open2)(codec.get(), decoder, nullptr));

  // The packet borrows the file, which FFmpeg would else copy for each page.
  const Ffmpeg<AVPacket> packet = owned(FFMPEG(av_packet_alloc)());
  packet->data = reinterpret_cast<uint8_t*>(const_cast<char*>(padded_file.data()));
  packet->size = static_cast<int>(padded_file.size() - kDecoderPadding);
  packet->buf = FFMPEG(av_buffer_create)(
      packet->data, padded_file.size(), [](void*, uint8_t*) {}, nullptr, AV_BUFFER_FLAG_READONLY);
  check(FFMPEG(avcodec_send_packet)(codec.get(), packet.get()));
  check(FFMPEG(avcodec_send_packet)(codec.get(), nullptr));
  const Ffmpeg<AVFrame> frame = owned(FFMPEG(av_frame_alloc)());
  check(FFMPEG(avcodec_receive_frame)(codec.get(), frame.get()));
  return FrameConverter().still_picture(*frame, alpha);
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
