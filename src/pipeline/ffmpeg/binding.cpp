#include "pipeline/ffmpeg/binding.h"

#include "pipeline/ffmpeg/library.h"
#include "pipeline/video/ffmpeg_binding.h"

namespace ferrule::stream::FERRULE_FFMPEG {
namespace {

const FfmpegRegistration kBinding{{
    .avformat = LIBAVFORMAT_VERSION_MAJOR,
    .avdevice = LIBAVDEVICE_VERSION_MAJOR,
    .avutil = LIBAVUTIL_VERSION_MAJOR,
    .swscale = LIBSWSCALE_VERSION_MAJOR,
    .open_video = open_reader,
    .decode_picture = decode_still,
    .make_video_writer = make_writer,
}};

}  // namespace
}  // namespace ferrule::stream::FERRULE_FFMPEG
