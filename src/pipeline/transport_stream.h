// Losses in an MPEG transport stream that FFmpeg does not report.
#pragma once

#include <cstdint>
#include <string_view>

#include "pipeline/file_peek.h"

namespace ferrule::stream {

/// Whether it ends within a packet, or within a frame that states its length. False if it is no
/// transport stream.
bool is_transport_stream_truncated(FilePeek& file);

enum class FirstFrame : uint8_t { Unfinished, Whole, Broken };

/// Whether the continuity counter jumps within the first frame of a video, or just after it.
/// FFmpeg marks the frame before the one with a jump, and so misses that one. Any input that is no
/// transport stream with video counts as whole.
FirstFrame judge_first_frame(std::string_view start);

}  // namespace ferrule::stream
