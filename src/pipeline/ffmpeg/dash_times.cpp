#include "pipeline/ffmpeg/dash_times.h"

#include <algorithm>

namespace ferrule::stream::FERRULE_FFMPEG {

void DashTimes::see(size_t segment, const Packet& packet) {
  if (spans_.empty() || spans_.back().segment != segment) {
    spans_.push_back({segment, packet, packet.decoded, packet.shown + packet.length});
    return;
  }
  Span& span = spans_.back();
  // A frame that is never shown may share its time with the next.
  if (const double step = packet.decoded - span.last_decoded; step > 0) {
    shortest_step_ = std::min(shortest_step_, step);
    longest_step_ = std::max(longest_step_, step);
  }
  span.last_decoded = packet.decoded;
  span.last_end = std::max(span.last_end, packet.shown + packet.length);
}

double DashTimes::step() const {
  return longest_step_ > 0 ? longest_step_ : spans_.front().first.length;
}

double DashTimes::start_of(const Span& span) const {
  return span.first.decoded - spans_.front().first.decoded;
}

double DashTimes::end_of(const Span& span) const {
  const Packet& origin = spans_.front().first;
  // Decoding times also show the loss of a B-frame, which is shown before the last.
  const double last_start = span.last_decoded - origin.decoded;
  if (longest_step_ == 0) return last_start + span.first.length;
  return (is_steady() ? last_start : span.last_end - origin.shown) + step();
}

bool DashTimes::leaves_room(const DashManifest& manifest) const {
  // The length may be rounded up, and its sound may outlast the video by this much.
  constexpr double kOverhang = 0.15;
  if (spans_.empty()) return true;
  const double slack = manifest.is_video_alone() ? std::min(1.5 * step(), kOverhang) : kOverhang;
  return spans_.back().last_end - spans_.front().first.shown + slack < manifest.length();
}

std::optional<double> DashTimes::first_gap(const DashManifest& manifest, bool has_fragments) const {
  if (spans_.empty() || !(step() > 0)) return std::nullopt;
  const double slack = step() / 2;
  for (auto span = spans_.begin(); span != spans_.end(); ++span) {
    double due = 0;
    if (manifest.has_timeline()) {
      due = manifest.segment(span->segment).end;
    } else if (span + 1 != spans_.end()) {
      due = has_fragments && is_steady() && longest_step_ > 0 ? start_of(span[1]) : 0;
    } else if (manifest.is_video_alone()) {
      // A length of whole seconds may have been rounded up to them.
      const double length = manifest.length();
      due = length - (length == std::floor(length) ? 1 : 0);
    }
    // At a pause, decoding timestamps (DTS) lag behind presentation times.
    const double shown_end = span->last_end - spans_.front().first.shown + step();
    const double end = has_fragments ? end_of(*span) : std::max(end_of(*span), shown_end);
    if (end + slack < due) return end_of(*span);
  }
  return std::nullopt;
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
