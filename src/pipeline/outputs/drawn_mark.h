// A marker in the pictures and videos that Ferrule writes, which tells them from originals.
#pragma once

#include <string>
#include <string_view>

namespace ferrule::stream {

/// It is sixteen bytes long, so that it can be the UUID of a user-data SEI in H.264 and H.265.
constexpr std::string_view kDrawnMark = "Drawn by Ferrule";

bool has_drawn_mark(const std::string& path);

/// Adds the mark to a finished video, if neither the container nor the codec has stored it. Raw
/// frames have no room for it, so they get an extended attribute where the file system allows.
void ensure_drawn_mark(const std::string& path);

}  // namespace ferrule::stream
