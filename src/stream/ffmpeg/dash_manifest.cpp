#include "stream/ffmpeg/dash_manifest.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <pugixml.hpp>
#include <sstream>

namespace ferrule::stream {
namespace {

constexpr size_t kMostSegments = 1 << 22;

template <class Number>
Number leading_number(std::string_view text) {
  Number number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

/// Of a duration such as P0DT1H2M3.4S.
double seconds_of_duration(std::string_view text) {
  double seconds = 0;
  for (const auto& [letter, unit] : {std::pair('D', 86400), {'H', 3600}, {'M', 60}, {'S', 1}}) {
    const size_t end = text.rfind(letter);
    if (end == std::string_view::npos || end == 0) continue;
    const size_t start = text.find_last_not_of("0123456789.", end - 1) + 1;
    seconds += unit * leading_number<double>(text.substr(start));
  }
  return seconds;
}

std::string resolve_reference(const std::string& base, const std::string& reference) {
  if (reference.empty()) return base;
  if (reference.find("://") != std::string::npos) return reference;
  const bool is_local = base.starts_with("file:");
  if (reference.starts_with("//")) return base.substr(0, base.find(':') + 1) + reference;
  if (reference.starts_with('/')) {
    return (is_local ? "file:" : base.substr(0, base.find('/', base.find("://") + 3))) + reference;
  }
  const std::string path = is_local ? base : base.substr(0, base.find('?'));
  return path.substr(0, path.find_last_of(path.find('/') == std::string::npos ? ':' : '/') + 1) +
         reference;
}

/// The elements that describe a representation's segments, of which the inner ones override the
/// outer.
class SegmentDescription {
 public:
  explicit SegmentDescription(pugi::xml_node representation) {
    for (pugi::xml_node level = representation; !level.empty(); level = level.parent()) {
      for (const char* name : {"SegmentTemplate", "SegmentList"}) {
        if (!level.child(name).empty()) elements_.push_back(level.child(name));
      }
    }
  }

  pugi::xml_attribute attribute(const char* name) const {
    for (const pugi::xml_node& element : elements_) {
      if (!element.attribute(name).empty()) return element.attribute(name);
    }
    return {};
  }
  pugi::xml_node child(const char* name) const {
    for (const pugi::xml_node& element : elements_) {
      if (!element.child(name).empty()) return element.child(name);
    }
    return {};
  }

 private:
  std::vector<pugi::xml_node> elements_;
};

std::vector<DashManifest::Segment> timeline_segments(pugi::xml_node timeline, double scale) {
  std::vector<DashManifest::Segment> segments;
  int64_t ticks = 0;
  for (const pugi::xml_node run : timeline.children("S")) {
    ticks = run.attribute("t").as_llong(ticks);
    const int64_t step = run.attribute("d").as_llong();
    const int64_t repeats = std::max<int64_t>(run.attribute("r").as_llong(), 0);
    for (int64_t i = 0; i <= repeats && segments.size() < kMostSegments; ++i, ticks += step) {
      if (step <= 0 || ticks > INT64_MAX - step) return segments;
      segments.push_back(
          {static_cast<double>(ticks) / scale, static_cast<double>(ticks + step) / scale, ticks});
    }
  }
  return segments;
}

}  // namespace

DashManifest::DashManifest(std::string_view text, std::string location, std::string representation)
    : representation_(std::move(representation)),
      base_(std::move(location)),
      is_local_(base_.starts_with("file:")) {
  pugi::xml_document document;
  document.load_buffer(text.data(), text.size(), pugi::parse_default | pugi::parse_trim_pcdata);
  const pugi::xml_node root = document.child("MPD");
  const pugi::xml_node period = root.child("Period");
  has_several_periods_ = !period.next_sibling("Period").empty();
  is_video_alone_ = period.child("AdaptationSet").next_sibling("AdaptationSet").empty();
  length_ = seconds_of_duration(root.attribute("mediaPresentationDuration").value());

  pugi::xml_node own;
  for (const pugi::xml_node set : period.children("AdaptationSet")) {
    if (own.empty())
      own = set.find_child_by_attribute("Representation", "id", representation_.c_str());
  }
  if (own.empty()) return;
  for (const pugi::xml_node level : {root, period, own.parent(), own}) {
    base_ = resolve_reference(base_, level.child_value("BaseURL"));
  }
  bandwidth_ = own.attribute("bandwidth").as_llong();

  const SegmentDescription description(own);
  pattern_ = description.attribute("media").value();
  first_number_ = description.attribute("startNumber").as_uint(1);
  for (const pugi::xml_node item :
       description.child("SegmentURL").parent().children("SegmentURL")) {
    listed_.emplace_back(item.attribute("media").value());
  }
  const double scale = std::max(description.attribute("timescale").as_uint(), 1U);
  segments_ = timeline_segments(description.child("SegmentTimeline"), scale);
  has_timeline_ = !segments_.empty();
  if (!has_timeline_) {
    const int64_t step = description.attribute("duration").as_uint();
    const double seconds = static_cast<double>(step) / scale;
    if (step == 0) segments_.push_back({0, length_, 0});
    // The length is often rounded down, so one more segment may start where it ends.
    for (int64_t i = 0; step > 0 && segments_.size() < kMostSegments; ++i) {
      const double start = static_cast<double>(i) * seconds;
      segments_.push_back({start, start + seconds, i * step});
      if (start >= length_ && segments_.size() >= listed_.size()) break;
    }
  }
  if (!listed_.empty() && listed_.size() < segments_.size()) segments_.resize(listed_.size());
}

std::string DashManifest::address_of(size_t segment) const {
  if (!listed_.empty()) return resolve_reference(base_, listed_[segment]);
  // Between each pair of dollar signs is a name, perhaps with a width, as in $Number%05d$.
  std::string name;
  std::string_view rest = pattern_;
  for (size_t open = 0, close = 0; (open = rest.find('$')) != std::string_view::npos &&
                                   (close = rest.find('$', open + 1)) != std::string_view::npos;
       rest.remove_prefix(close + 1)) {
    name += rest.substr(0, open);
    const std::string_view field = rest.substr(open + 1, close - open - 1);
    if (field.empty() || field == "RepresentationID") {
      name += field.empty() ? "$" : representation_;
      continue;
    }
    const int64_t number = field.starts_with("Time") ? segments_[segment].ticks
                           : field.starts_with("Bandwidth")
                               ? bandwidth_
                               : first_number_ + static_cast<int64_t>(segment);
    const unsigned width = leading_number<uint8_t>(field.substr(field.find('%') + 1));
    name += fmt::format("{:0{}}", number, width);
  }
  return resolve_reference(base_, name.append(rest));
}

std::optional<std::string> reworded_manifest(std::string_view text) {
  pugi::xml_document document;
  if (!document.load_buffer(text.data(), text.size())) return std::nullopt;
  const pugi::xml_node root = document.child("MPD");
  if (root.empty() || std::string_view(root.attribute("type").value()) == "dynamic") {
    return std::nullopt;
  }
  const auto lengthen = [](pugi::xml_attribute length) {
    length.set_value(
        fmt::format("PT{:.0f}S", std::ceil(seconds_of_duration(length.value()))).c_str());
  };
  // FFmpeg counts the segments in the whole seconds of the length, and so leaves out the last ones.
  lengthen(root.attribute("mediaPresentationDuration"));
  for (const pugi::xml_node period : root.children("Period"))
    lengthen(period.attribute("duration"));
  // Where segments go by a list or by their times, it takes the first number for a place in that.
  for (const pugi::xpath_node found :
       document.select_nodes("//SegmentList | //SegmentTemplate[contains(@media, '$Time') and "
                             "not(contains(@media, '$Number'))]")) {
    found.node().remove_attribute("startNumber");
  }
  std::ostringstream reworded;
  document.save(reworded);
  return std::move(reworded).str();
}

}  // namespace ferrule::stream
