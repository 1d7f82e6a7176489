// The mark by which a picture or video that Ferrule drew is told from an original.
#pragma once

#include <string>
#include <string_view>

namespace ferrule::stream {

/// It has sixteen bytes, as the identifier of user data in H.264 and H.265 must.
constexpr std::string_view kDrawnMark = "Drawn by Ferrule";

bool has_drawn_mark(const std::string& path);

/// For a finished video, of which neither the container nor the codec may have taken the mark. Raw
/// frames have no room for it, so it is then an extended attribute, if the file system has those.
void ensure_drawn_mark(const std::string& path);

}  // namespace ferrule::stream
