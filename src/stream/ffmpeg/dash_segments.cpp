#include "stream/ffmpeg/dash_segments.h"

#include <algorithm>
#include <charconv>
#include <string>
#include <vector>

namespace ferrule::stream {
namespace {

/// From the start of each element of this name to the end of `xml`.
std::vector<std::string_view> elements_of(std::string_view xml, const std::string& name) {
  std::vector<std::string_view> found;
  for (size_t at = 0; (at = xml.find("<" + name, at)) != std::string_view::npos; ++at) {
    if (xml.find_first_of(" \t\r\n>", at) == at + 1 + name.size()) found.push_back(xml.substr(at));
  }
  return found;
}

/// Of the tag that `element` starts with; empty if that has none.
std::string_view attribute_of(std::string_view element, const std::string& name) {
  const std::string_view tag = element.substr(0, element.find('>'));
  for (size_t at = 1; (at = tag.find(name + "=", at)) != std::string_view::npos; ++at) {
    const std::string_view value = tag.substr(std::min(at + name.size() + 2, tag.size()));
    if (tag[at - 1] <= ' ') return value.substr(0, value.find_first_of("\"'"));
  }
  return {};
}

double number_or(std::string_view text, double otherwise) {
  std::from_chars(text.data(), text.data() + text.size(), otherwise);
  return otherwise;
}

/// Of a duration such as P0DT1H2M3.4S.
double seconds_of_duration(std::string_view text) {
  double seconds = 0;
  for (const auto& [letter, unit] : {std::pair('D', 86400), {'H', 3600}, {'M', 60}, {'S', 1}}) {
    const size_t end = text.rfind(letter);
    if (end == std::string_view::npos || end == 0) continue;
    seconds += unit * number_or(text.substr(text.find_last_not_of("0123456789.", end - 1) + 1), 0);
  }
  return seconds;
}

/// What describes a representation: the start of its adaptation set, and then its own element.
std::string description_of(std::string_view manifest, std::string_view id) {
  for (std::string_view set : elements_of(manifest, "AdaptationSet")) {
    set = set.substr(0, set.find("</AdaptationSet"));
    for (const std::string_view own : elements_of(set, "Representation")) {
      if (attribute_of(own, "id") != id) continue;
      return std::string(set.substr(0, set.find("<Representation"))) +
             std::string(own.substr(0, own.find("<Representation", 1)));
    }
  }
  return {};
}

/// When each segment starts, and when the last ends, in seconds.
std::vector<double> segment_bounds(std::string_view manifest, std::string_view id) {
  constexpr size_t kMostSegments = 1 << 22;
  const std::string description = description_of(manifest, id);
  double scale = 1;
  double length = 0;
  for (const char* name : {"SegmentTemplate", "SegmentList"}) {
    for (const std::string_view element : elements_of(description, name)) {
      scale = number_or(attribute_of(element, "timescale"), scale);
      length = number_or(attribute_of(element, "duration"), length);
    }
  }
  std::vector<double> bounds{0};
  if (!(scale > 0)) return bounds;
  for (const std::string_view run : elements_of(description, "S")) {
    bounds.back() = number_or(attribute_of(run, "t"), bounds.back() * scale) / scale;
    const double step = number_or(attribute_of(run, "d"), 0) / scale;
    const double repeats = number_or(attribute_of(run, "r"), 0);
    for (int i = 0; i <= repeats && bounds.size() < kMostSegments; ++i) {
      bounds.push_back(bounds.back() + step);
    }
  }
  const std::vector<std::string_view> roots = elements_of(manifest, "MPD");
  if (bounds.size() > 1 || length <= 0 || roots.empty()) return bounds;
  // The whole may be this much longer than its video, by its sound or by rounding.
  constexpr double kOverhang = 0.15;
  const double total = seconds_of_duration(attribute_of(roots[0], "mediaPresentationDuration"));
  while (bounds.back() + kOverhang < total && bounds.size() < kMostSegments) {
    bounds.push_back(std::min(bounds.back() + length / scale, total));
  }
  return bounds;
}

}  // namespace

void DashSegmentCheck::see(double start, double length, bool is_key) {
  frames_[start] = start + length;
  if (is_key) keys_.insert(start);
}

std::optional<double> DashSegmentCheck::first_missing(std::string_view manifest,
                                                      std::string_view video_id) const {
  constexpr double kRounding = 0.002;
  if (frames_.empty()) return std::nullopt;
  const std::vector<double> bounds = segment_bounds(manifest, video_id);
  // The frames' clock may be ahead of the manifest's, which shows at both ends.
  const double shift = std::max(0.0, std::min(frames_.begin()->first - bounds.front(),
                                              frames_.rbegin()->second - bounds.back()));
  for (size_t i = 0; i + 1 < bounds.size(); ++i) {
    const double start = bounds[i] + shift;
    const double half = (bounds[i + 1] - bounds[i]) / 2;
    // A segment starts with a key frame, which may be its only one.
    const auto key = keys_.lower_bound(start - kRounding);
    if (key != keys_.end() && *key <= start + half) continue;
    // Without a timeline its times are only nominal, so it counts as missing only in a long gap.
    const auto next = frames_.upper_bound(start + half);
    const double gap_start = next == frames_.begin() ? start : std::prev(next)->second;
    const double gap_end = next == frames_.end() ? start + 2 * half : next->first;
    if (gap_end - gap_start > half + kRounding) return bounds[i] - bounds.front();
  }
  return std::nullopt;
}

bool has_several_periods(std::string_view manifest) {
  return elements_of(manifest, "Period").size() > 1;
}

}  // namespace ferrule::stream
