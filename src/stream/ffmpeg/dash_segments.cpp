#include "stream/ffmpeg/dash_segments.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "stream/ffmpeg/library.h"
#include "stream/truncation.h"

namespace ferrule::stream {
namespace {

enum class SegmentState : uint8_t { Whole, Cut, Absent };

SegmentState state_of_file(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) return SegmentState::Absent;
  FilePeek file(path);
  return file.size() == 0 || ending_of(file).is_cut ? SegmentState::Cut : SegmentState::Whole;
}

SegmentState state_of_download(const std::string& address, std::function<bool()> is_interrupted) {
  const AVIOInterruptCB interrupt{
      [](void* check) -> int { return (*static_cast<std::function<bool()>*>(check))(); },
      &is_interrupted};
  FfmpegOptions options;
  options.set("rw_timeout", "15000000");
  options.set("protocol_whitelist", "http,https,httpproxy,tcp,tls");
  AVIOContext* opened = nullptr;
  if (FFMPEG(avio_open2)(&opened, address.c_str(), AVIO_FLAG_READ, &interrupt, options.get()) < 0) {
    return SegmentState::Absent;
  }
  const Ffmpeg<AVIOContext> input(opened);
  TruncationWatch watch;
  std::string block(1 << 16, '\0');
  uint64_t size = 0;
  for (int count = 0; (count = FFMPEG(avio_read)(opened, reinterpret_cast<uint8_t*>(block.data()),
                                                 static_cast<int>(block.size()))) > 0;
       size += count) {
    watch.see(size, std::string_view(block).substr(0, count));
  }
  const bool is_cut = size == 0 || opened->error == AVERROR(EIO) || watch.ending().is_cut;
  return is_cut ? SegmentState::Cut : SegmentState::Whole;
}

SegmentState state_of(const DashManifest& manifest, const std::string& address,
                      const std::function<bool()>& is_interrupted) {
  constexpr std::string_view kFile = "file:";
  return manifest.is_local() && address.starts_with(kFile)
             ? state_of_file(address.substr(kFile.size()))
             : state_of_download(address, is_interrupted);
}

}  // namespace

void DashSegmentCheck::Steps::add(double step) {
  // A frame that is never shown may share its time with the next.
  if (step <= 0) return;
  shortest = std::min(shortest, step);
  longest = std::max(longest, step);
}

void DashSegmentCheck::see(const Packet& packet) {
  if (!groups_.empty()) all_steps_.add(packet.decoded - groups_.back().last_decoded);
  if (packet.is_key || groups_.empty()) {
    groups_.push_back({packet, packet.decoded, packet.shown + packet.length});
    return;
  }
  Group& group = groups_.back();
  inner_steps_.add(packet.decoded - std::exchange(group.last_decoded, packet.decoded));
  group.last_end = std::max(group.last_end, packet.shown + packet.length);
}

double DashSegmentCheck::step() const {
  return steps().longest > 0 ? steps().longest : groups_.front().first.length;
}

double DashSegmentCheck::start_of(const Group& group) const {
  const Packet& first = groups_.front().first;
  return is_steady() ? group.first.decoded + (first.shown - first.decoded) : group.first.shown;
}

double DashSegmentCheck::end_of(const Group& group) const {
  // Decoding times also show the loss of a B-frame, which is shown before the last.
  return is_steady() ? start_of(group) + (group.last_decoded - group.first.decoded) + step()
                     : group.last_end + step();
}

std::optional<double> DashSegmentCheck::first_gap(const DashManifest& manifest) const {
  const double origin = start_of(groups_.front());
  const double last_end = end_of(groups_.back());
  const double slack = step() / 2;
  if (!(slack > 0)) return std::nullopt;
  if (manifest.has_timeline()) {
    const std::vector<DashManifest::Segment>& segments = manifest.segments();
    // The frames' clock may differ from the manifest's, which shows at both ends.
    const double shift =
        std::min(origin - segments.front().start, std::max(last_end - segments.back().end, 0.0));
    if (origin + slack >= segments.front().end + shift && is_steady()) return 0;
    auto group = groups_.begin();
    for (const DashManifest::Segment& segment : segments) {
      const double end = segment.end + shift;
      while (group + 1 != groups_.end() && start_of(group[1]) < end - slack) ++group;
      const double reach = std::max(end_of(*group), start_of(*group) + group->first.length);
      if (reach + slack < end) return reach - origin;
    }
    return std::nullopt;
  }
  for (auto group = groups_.begin(); is_steady() && group + 1 != groups_.end(); ++group) {
    if (end_of(*group) + slack < start_of(group[1])) return end_of(*group) - origin;
  }
  const double reach = std::max(last_end, groups_.back().last_end) - origin;
  return manifest.is_video_alone() && reach + slack < manifest.length() ? std::optional(reach)
                                                                        : std::nullopt;
}

double DashSegmentCheck::time_covered() const {
  // Where the rate varies, a pause says nothing.
  if (!is_steady()) return groups_.back().last_end - start_of(groups_.front());
  double covered = 0;
  for (const Group& group : groups_) covered += end_of(group) - start_of(group);
  return covered;
}

std::string DashSegmentCheck::find_loss(const DashManifest& manifest,
                                        const std::function<bool()>& is_interrupted) const {
  // The whole may be this much longer than its video, by its sound.
  constexpr double kOverhang = 0.15;
  constexpr size_t kMostAbsent = 16;
  const std::vector<DashManifest::Segment>& segments = manifest.segments();
  if (groups_.empty() || segments.empty()) return {};
  const double origin = segments.front().start;
  const double length = manifest.has_timeline() ? segments.back().end - origin : manifest.length();
  const double half_frame = std::min(step(), steps().shortest) / 2;
  const double slack =
      manifest.has_timeline() || manifest.is_video_alone() ? half_frame : kOverhang;
  const double shortfall = length - time_covered();
  const auto describe = [&](size_t i, const char* state) {
    return fmt::format("its segment at {:.1f} seconds is {}", segments[i].start - origin, state);
  };

  // Steady frames that fill the length leave only its rounding in doubt, which is at the end.
  const bool is_filled = is_steady() && shortfall <= half_frame;
  if (is_filled && manifest.has_timeline()) return {};
  std::vector<size_t> absent;
  size_t whole = 0;
  double last_start = 0;
  std::string previous;
  for (size_t i = is_filled ? segments.size() - std::min<size_t>(segments.size(), 2) : 0;
       i < segments.size() && absent.size() < kMostAbsent && !is_interrupted(); ++i) {
    const std::string address = manifest.address_of(i);
    // Segments may be ranges of one file.
    if (address == std::exchange(previous, address)) continue;
    const SegmentState state = state_of(manifest, address, is_interrupted);
    if (state == SegmentState::Absent) {
      absent.push_back(i);
      continue;
    }
    if (!absent.empty() && !is_filled) return describe(absent.front(), "missing");
    if (state == SegmentState::Cut) return describe(i, "cut off");
    ++whole;
    last_start = segments[i].start - origin;
  }
  if (manifest.is_list() && whole > 0 && !absent.empty())
    return describe(absent.front(), "missing");
  if (shortfall > slack) {
    if (!absent.empty() && segments[absent.front()].start - origin + slack < length) {
      return describe(absent.front(), "missing");
    }
    // Each segment starts with a key frame, and no sooner than its nominal time.
    const double reach = groups_.back().last_end - start_of(groups_.front());
    if (groups_.size() < whole || reach < last_start)
      return "FFmpeg passes over some of its segments";
  }
  const std::optional<double> gap = first_gap(manifest);
  return gap ? fmt::format("frames are missing at {:.1f} seconds", *gap) : "";
}

}  // namespace ferrule::stream
