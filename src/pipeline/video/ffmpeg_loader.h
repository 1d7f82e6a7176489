// Chooses one of the installed versions of FFmpeg, and loads it for the life of the process.
#pragma once

#include "pipeline/video/ffmpeg_binding.h"

namespace ferrule::stream {

/// Returns the binding for the version that was loaded. Throws an Unsupported error, with the
/// remedy, if there is none to load.
const FfmpegBinding& load_ffmpeg();

/// Throws if a library or the function is missing.
void* ffmpeg_symbol(const char* name);

/// Registers FFmpeg's camera inputs. libavdevice has many dependencies, so only cameras load it.
void load_ffmpeg_devices();

}  // namespace ferrule::stream
