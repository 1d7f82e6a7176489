// FFmpeg's types and functions, for the major version that this copy of the folder is compiled for.
// The build defines FERRULE_FFMPEG as a namespace for that version, such as ffmpeg_7.
#pragma once

// FFmpeg's headers include these, which must stay outside the namespace.
// NOLINTBEGIN(modernize-deprecated-headers)
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
// NOLINTEND(modernize-deprecated-headers)

#include <memory>
#include <string>
#include <string_view>

#include "pipeline/video/ffmpeg_loader.h"

namespace ferrule::stream::FERRULE_FFMPEG {

// Inside the namespace, each version's structs are types of their own. Otherwise the linker would
// merge the templates that are instantiated with them, though their layouts differ.
extern "C" {
#include <libavcodec/avcodec.h>
#include <libavdevice/version.h>
#include <libavformat/avformat.h>
#include <libavutil/display.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

template <class Function, class Name>
Function* ffmpeg_function(Name name) {
  static auto* const function = reinterpret_cast<Function*>(ffmpeg_symbol(name()));
  return function;
}

/// Stands for the function of this name: FFMPEG(av_frame_alloc)().
#define FFMPEG(function) ffmpeg_function<decltype(function)>([] { return #function; })

/// Silences FFmpeg's log on this thread while it lives. Log lines quote URLs with their passwords,
/// and a program that uses FFmpeg itself may have logging switched on.
class LogMute {
 public:
  explicit LogMute(bool is_needed);
  LogMute(const LogMute&) = delete;
  LogMute& operator=(const LogMute&) = delete;
  ~LogMute();

 private:
  bool was_muted_;
};

std::string ffmpeg_error(int status);
/// Returns the status, or if it is negative throws a File error: "`doing`: the cause".
int check_ffmpeg(int status, std::string_view doing);

struct FfmpegFree {
  void operator()(AVFrame* frame) const { FFMPEG(av_frame_free)(&frame); }
  void operator()(AVPacket* packet) const { FFMPEG(av_packet_free)(&packet); }
  void operator()(AVCodecContext* codec) const { FFMPEG(avcodec_free_context)(&codec); }
  void operator()(AVIOContext* file) const { FFMPEG(avio_closep)(&file); }
  void operator()(SwsContext* scaler) const { FFMPEG(sws_freeContext)(scaler); }
  /// Frees an input or output container, and closes its file.
  void operator()(AVFormatContext* container) const;
};

template <class T>
using Ffmpeg = std::unique_ptr<T, FfmpegFree>;

/// Takes ownership. Throws std::bad_alloc if the pointer is null.
template <class T>
Ffmpeg<T> owned(T* allocated) {
  if (allocated == nullptr) throw std::bad_alloc();
  return Ffmpeg<T>(allocated);
}

struct CustomInputFree {
  void operator()(AVIOContext* input) const;
};
using CustomInput = std::unique_ptr<AVIOContext, CustomInputFree>;

/// An input that cannot seek, whose bytes come from `read`.
CustomInput custom_input(void* opaque, int (*read)(void* opaque, uint8_t* buffer, int size));

class FfmpegOptions {
 public:
  FfmpegOptions() = default;
  FfmpegOptions(const FfmpegOptions&) = delete;
  FfmpegOptions& operator=(const FfmpegOptions&) = delete;
  ~FfmpegOptions() { FFMPEG(av_dict_free)(&entries_); }

  void set(const char* key, const char* value) { FFMPEG(av_dict_set)(&entries_, key, value, 0); }
  AVDictionary** get() { return &entries_; }

 private:
  AVDictionary* entries_ = nullptr;
};

/// How long a request may go unanswered, as FFmpeg's option rw_timeout takes it.
constexpr const char* kRequestMicroseconds = "15000000";

/// An option of a connection, such as "cookies", or "location" after any redirection. Empty if
/// there is no such option.
std::string option_of(AVIOContext& input, const char* name);

/// Reuses `scaler` if it is already set up for this conversion.
void update_scaler(Ffmpeg<SwsContext>& scaler, int width, int height, int format, int new_width,
                   int new_height, int new_format);

}  // namespace ferrule::stream::FERRULE_FFMPEG
