#include "pipeline/video/transport_stream.h"

#include <algorithm>
#include <map>
#include <optional>

#include "formats/images/byte_order.h"

namespace ferrule::stream {
namespace {

constexpr char kSyncByte = 0x47;
constexpr size_t kTsPacketSize = 188;

/// Where the first packet starts, and how far apart they are.
struct TsLayout {
  size_t first;
  size_t step;

  /// The number of bytes that of() needs to recognise any layout.
  static constexpr size_t kTellingSize = 4 * 204;

  static std::optional<TsLayout> of(std::string_view start) {
    // Blu-ray and camcorders put four bytes before each packet.
    for (const TsLayout layout : {TsLayout{0, 188}, {4, 192}, {0, 204}}) {
      bool fits = start.size() > layout.first + 3 * layout.step;
      for (size_t i = 0; i < 4 && fits; ++i)
        fits = start[layout.first + i * layout.step] == kSyncByte;
      if (fits) return layout;
    }
    return std::nullopt;
  }
};

class TsPacket {
 public:
  explicit TsPacket(std::string_view bytes) : bytes_(bytes) {}

  int pid() const { return (byte(1) & 0x1F) << 8 | byte(2); }
  int counter() const { return byte(3) & 15; }
  bool starts_unit() const { return (byte(1) & 0x40) != 0; }
  /// Whether the muxer says that its counter may jump here.
  bool may_jump() const { return has_adaptation() && byte(4) > 0 && (byte(5) & 0x80) != 0; }
  std::string_view payload() const {
    if ((byte(3) & 0x10) == 0) return {};
    return bytes_.substr(std::min<size_t>(has_adaptation() ? 5 + byte(4) : 4, kTsPacketSize));
  }
  bool starts_pes() const {
    const bool is_scrambled = (byte(3) & 0xC0) != 0;
    return starts_unit() && !is_scrambled && payload().size() >= kPesHeader &&
           payload().starts_with(std::string_view("\0\0\1", 3));
  }
  bool starts_video() const { return starts_pes() && (payload()[3] & 0xF0) == 0xE0; }
  /// The size of the PES packet that starts here. A video packet may state no length, and then this
  /// is just the size of its header.
  int64_t pes_size() const {
    return kPesHeader +
           (static_cast<uint8_t>(payload()[4]) << 8 | static_cast<uint8_t>(payload()[5]));
  }

 private:
  static constexpr int kPesHeader = 6;

  int byte(size_t at) const { return static_cast<uint8_t>(bytes_[at]); }
  bool has_adaptation() const { return (byte(3) & 0x20) != 0; }

  std::string_view bytes_;
};

/// Calls `visit` on each whole packet with a payload, until that returns false.
template <class Visit>
void for_each_ts_packet(std::string_view bytes, TsLayout layout, Visit visit) {
  for (size_t at = layout.first; at + kTsPacketSize <= bytes.size() && bytes[at] == kSyncByte;
       at += layout.step) {
    const TsPacket packet(bytes.substr(at, kTsPacketSize));
    if (!packet.payload().empty() && !visit(packet)) return;
  }
}

/// The size that a Dirac frame states in its own headers, since its PES packet states none. FFmpeg
/// silently drops a truncated one. Counts from the start of `payload`; 0 for other codecs.
int64_t least_dirac_size(std::string_view payload) {
  constexpr size_t kPrefixSize = 9;
  size_t at = payload.size() > 8 ? 9 + static_cast<uint8_t>(payload[8]) : payload.size();
  const size_t first = at;
  while (at + kPrefixSize <= payload.size() && payload.substr(at).starts_with("BBCD")) {
    const uint64_t size = image::number_at(payload, at + 5, 4, std::endian::big);
    if (size == 0) break;
    at += size;
  }
  return at == first ? 0 : static_cast<int64_t>(at);
}

}  // namespace

bool is_transport_stream_truncated(FilePeek& file) {
  constexpr uint64_t kLastPackets = 4096;
  const std::optional<TsLayout> layout = TsLayout::of(file.text(0, TsLayout::kTellingSize));
  if (!layout) return false;
  const uint64_t count = file.size() / layout->step;
  if (!file.is_padding_at(count * layout->step)) return true;
  const std::string tail = file.text((count - std::min(count, kLastPackets)) * layout->step,
                                     kLastPackets * layout->step);
  std::map<int, int64_t> missing_by_pid;
  for_each_ts_packet(tail, *layout, [&](const TsPacket& packet) {
    int64_t& missing = missing_by_pid[packet.pid()];
    if (packet.starts_unit()) {
      missing =
          packet.starts_pes() ? std::max(packet.pes_size(), least_dirac_size(packet.payload())) : 0;
    }
    missing -= std::ssize(packet.payload());
    return true;
  });
  return std::ranges::any_of(missing_by_pid, [](const auto& entry) { return entry.second > 0; });
}

FirstFrame judge_first_frame(std::string_view start) {
  constexpr size_t kFurthestVideo = 1 << 17;
  constexpr size_t kLongestFrame = 1 << 24;
  if (start.size() < TsLayout::kTellingSize) {
    const bool may_fit = start.size() <= 4 || start[0] == kSyncByte || start[4] == kSyncByte;
    return may_fit ? FirstFrame::Unfinished : FirstFrame::Whole;
  }
  const std::optional<TsLayout> layout = TsLayout::of(start);
  if (!layout) return FirstFrame::Whole;
  FirstFrame verdict = FirstFrame::Unfinished;
  std::optional<TsPacket> latest;
  bool has_new_table = false;
  for_each_ts_packet(start, *layout, [&](const TsPacket& packet) {
    if (!latest) {
      if (packet.starts_video()) latest = packet;
      return true;
    }
    has_new_table |= packet.pid() == 0 && packet.counter() == 0;
    if (packet.pid() != latest->pid()) return true;
    // A packet may be sent twice. A stream that is joined to this one counts from 0 again.
    const bool follows = ((packet.counter() - latest->counter()) & 15) <= 1 || packet.may_jump() ||
                         (has_new_table && packet.starts_unit() && packet.counter() == 0);
    if (!follows || packet.starts_unit())
      verdict = follows ? FirstFrame::Whole : FirstFrame::Broken;
    latest = packet;
    return verdict == FirstFrame::Unfinished;
  });
  const bool gives_up = start.size() > (latest ? kLongestFrame : kFurthestVideo);
  return verdict == FirstFrame::Unfinished && gives_up ? FirstFrame::Whole : verdict;
}

}  // namespace ferrule::stream
