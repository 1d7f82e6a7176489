// Losses in an MPEG transport stream that FFmpeg does not report.
#pragma once

#include <cstdint>
#include <string_view>

#include "pipeline/sources/file_peek.h"

namespace ferrule::stream {

/// Whether the file ends inside a packet, or inside a frame that states its length. False if the
/// file is not a transport stream.
bool is_transport_stream_truncated(FilePeek& file);

enum class FirstFrame : uint8_t { Unfinished, Whole, Broken };

/// Checks whether the continuity counter jumps within the first video frame, or just after it.
/// FFmpeg flags the frame before the one with a jump, and so misses a jump in the first. Any input
/// that is not a transport stream with video counts as whole.
FirstFrame judge_first_frame(std::string_view start);

}  // namespace ferrule::stream
