#include "pipeline/ffmpeg/continuity.h"

#include <algorithm>
#include <array>
#include <utility>

namespace ferrule::stream::FERRULE_FFMPEG {

bool ContinuityCheck::see(const AVPacket& packet) {
  marks_ = marks_ << 1 | ((packet.flags & AV_PKT_FLAG_CORRUPT) != 0 ? 1 : 0);
  const auto time = static_cast<double>(packet.dts);
  step_ = time - std::exchange(time_, time);
  return (marks_ & kAtJoin) != 0 && (packet.flags & AV_PKT_FLAG_KEY) != 0;
}

bool ContinuityCheck::is_after_break(const AVPacket& packet) const {
  return (packet.flags & AV_PKT_FLAG_KEY) != 0 && packet.dts != AV_NOPTS_VALUE &&
         (step_ <= 0 || step_ > 2.5 * static_cast<double>(packet.duration));
}

bool ContinuityCheck::starts_anew(const AVPacket& packet, int pid, FilePeek& input) const {
  constexpr int64_t kFurthestTable = 1 << 16;
  // A loss never moves the time backwards, so this must be a new stream.
  if (step_ <= 0) return true;
  const int64_t from = std::max<int64_t>(packet.pos - kFurthestTable, 0);
  // Blu-ray's packets have four bytes before their header.
  const std::string bytes = packet.pos < 0 ? "" : input.text(from, packet.pos - from + 8);
  if (bytes.empty()) return step_ < 1.5 * static_cast<double>(packet.duration);
  // A new stream's continuity counters start at 0, for the video and for the program table (PAT).
  return std::ranges::all_of(std::array{pid, 0}, [&](int id) {
    const std::string header{0x47, static_cast<char>(0x40 | id >> 8), static_cast<char>(id)};
    const size_t at = bytes.rfind(header);
    return at != std::string::npos && (bytes[at + header.size()] & 15) == 0;
  });
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
