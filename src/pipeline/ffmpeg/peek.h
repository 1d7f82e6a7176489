// Reads ahead in an input that has just been opened. FFmpeg still reads it from its start
// afterwards.
#pragma once

#include <optional>
#include <string>

#include "pipeline/ffmpeg/library.h"

namespace ferrule::stream::FERRULE_FFMPEG {

/// Returns the whole input if it is text or empty.
std::optional<std::string> peek_text(AVIOContext& input);

/// FFmpeg reads a GIF twice, so this keeps one in memory if its input cannot seek.
void hold_gif(AVIOContext& input);

/// Whether the input is a transport stream that has lost packets of its first frame.
bool has_broken_first_frame(AVIOContext& input);

}  // namespace ferrule::stream::FERRULE_FFMPEG
