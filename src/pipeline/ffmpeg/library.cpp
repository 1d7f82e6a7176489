#include "pipeline/ffmpeg/library.h"

extern "C" {
#include <libavdevice/version.h>
}

#include <array>

#include <stdexcept>
#include "base/check.h"
#include "base/os/shared_library.h"
#include "pipeline/video/video.h"

namespace ferrule::stream {
namespace {

os::SharedLibrary open_library(std::string_view name, int release) try {
  return os::SharedLibrary(os::library_file_name(name, release));
} catch (const std::runtime_error& error) {
  fail(ErrorKind::Unsupported,
       "video, and pictures other than JPEG and PNG, need FFmpeg, which cannot be loaded ({}). "
       "Install the release that has this library, or build Ferrule again for the one that you "
       "have",
       error.what());
}

/// Looking a symbol up in these also searches their dependencies, avcodec and avutil.
const std::array<os::SharedLibrary, 2>& libraries() {
  static const std::array<os::SharedLibrary, 2> loaded = [] {
    const bool is_shared_with_program =
        os::is_library_loaded(os::library_file_name("avutil", LIBAVUTIL_VERSION_MAJOR));
    const std::array<os::SharedLibrary, 2> both{open_library("avformat", LIBAVFORMAT_VERSION_MAJOR),
                                                open_library("swscale", LIBSWSCALE_VERSION_MAJOR)};
    if (!is_shared_with_program) {
      reinterpret_cast<decltype(av_log_set_level)*>(both[0].symbol("av_log_set_level"))(
          AV_LOG_QUIET);
    }
    return both;
  }();
  return loaded;
}

thread_local bool is_log_muted = false;

}  // namespace

void load_ffmpeg() { libraries(); }

void* ffmpeg_symbol(const char* name) {
  for (const os::SharedLibrary& library : libraries()) {
    if (void* symbol = library.symbol(name)) return symbol;
  }
  fail(ErrorKind::Unsupported, "the installed FFmpeg lacks {}", name);
}

void load_ffmpeg_devices() {
  load_ffmpeg();
  [[maybe_unused]] static const bool is_loaded = [] {
    const os::SharedLibrary library = open_library("avdevice", LIBAVDEVICE_VERSION_MAJOR);
    reinterpret_cast<void (*)()>(library.symbol("avdevice_register_all"))();
    return true;
  }();
}

LogMute::LogMute(bool is_needed) : was_muted_(is_log_muted) {
  if (!is_needed) return;
  // FFmpeg has one log for the whole process, and no way to ask for the callback that it has.
  [[maybe_unused]] static const bool is_installed = [] {
    static auto* const usual = FFMPEG(av_log_default_callback);
    FFMPEG(av_log_set_callback)([](void* object, int level, const char* format, va_list values) {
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

}  // namespace ferrule::stream
