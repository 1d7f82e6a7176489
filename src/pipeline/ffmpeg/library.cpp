#include "pipeline/ffmpeg/library.h"

#include <array>

#include "base/check.h"

namespace ferrule::stream::FERRULE_FFMPEG {
namespace {

thread_local bool is_log_muted = false;

}  // namespace

LogMute::LogMute(bool is_needed) : was_muted_(is_log_muted) {
  if (!is_needed) return;
  // FFmpeg has one log for the whole process, and no way to ask for the callback that it has.
  [[maybe_unused]] static const bool is_installed = [] {
    static auto* const usual = FFMPEG(av_log_default_callback);
    FFMPEG(av_log_set_callback)
    ([](void* object, int level, const char* format, va_list values) {
      if (!is_log_muted) usual(object, level, format, values);
    });
    return true;
  }();
  is_log_muted = true;
}

LogMute::~LogMute() { is_log_muted = was_muted_; }

std::string ffmpeg_error(int status) {
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
  FFMPEG(av_strerror)(status, text.data(), text.size());
  return text.data();
}

int check_ffmpeg(int status, std::string_view doing) {
  if (status < 0) fail(ErrorKind::File, "{}: {}", doing, ffmpeg_error(status));
  return status;
}

void FfmpegFree::operator()(AVFormatContext* container) const {
  if (container->oformat == nullptr) return FFMPEG(avformat_close_input)(&container);
  FFMPEG(avio_closep)(&container->pb);
  FFMPEG(avformat_free_context)(container);
}

void CustomInputFree::operator()(AVIOContext* input) const {
  // FFmpeg may have replaced the buffer that it was given.
  FFMPEG(av_free)(input->buffer);
  FFMPEG(avio_context_free)(&input);
}

CustomInput custom_input(void* opaque, int (*read)(void* opaque, uint8_t* buffer, int size)) {
  constexpr int kBufferSize = 1 << 16;
  auto* buffer = static_cast<uint8_t*>(FFMPEG(av_malloc)(kBufferSize));
  if (buffer == nullptr) throw std::bad_alloc();
  CustomInput input(
      FFMPEG(avio_alloc_context)(buffer, kBufferSize, 0, opaque, read, nullptr, nullptr));
  if (input) return input;
  FFMPEG(av_free)(buffer);
  throw std::bad_alloc();
}

std::string option_of(AVIOContext& input, const char* name) {
  uint8_t* found = nullptr;
  FFMPEG(av_opt_get)(&input, name, AV_OPT_SEARCH_CHILDREN, &found);
  const std::unique_ptr<uint8_t, void (*)(void*)> value(found, FFMPEG(av_free));
  return value ? reinterpret_cast<const char*>(found) : "";
}

void update_scaler(Ffmpeg<SwsContext>& scaler, int width, int height, int format, int new_width,
                   int new_height, int new_format) {
  scaler.reset(FFMPEG(sws_getCachedContext)(
      scaler.release(), width, height, static_cast<AVPixelFormat>(format), new_width, new_height,
      static_cast<AVPixelFormat>(new_format), SWS_BILINEAR | SWS_ACCURATE_RND | SWS_FULL_CHR_H_INT,
      nullptr, nullptr, nullptr));
  if (!scaler) {
    fail(ErrorKind::Unsupported, "FFmpeg cannot convert frames of {}x{} pixels in this format",
         width, height);
  }
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
