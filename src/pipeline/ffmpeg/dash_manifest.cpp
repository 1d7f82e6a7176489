#include "pipeline/ffmpeg/dash_manifest.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <pugixml.hpp>
#include <tuple>

#include "base/check.h"

namespace ferrule::stream::FERRULE_FFMPEG {
namespace {

constexpr size_t kMostSegments = 1 << 22;

template <class Number>
Number leading_number(std::string_view text) {
  Number number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

/// Parses an ISO 8601 duration, such as P0DT1H2M3.4S.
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

/// Resolves a relative URL. Manifests name files with raw spaces and non-ASCII letters, which a
/// strict RFC 3986 parser such as uriparser rejects.
std::string resolve_reference(const std::string& base, const std::string& reference) {
  if (reference.empty()) return base;
  const bool is_local = base.starts_with("file:");
  // A remote manifest must not name local files, and a local one must not cause requests.
  if (const size_t end = reference.find_first_of(":/?");
      end != std::string::npos && reference.substr(end).starts_with("://")) {
    if (is_local || !reference.starts_with("http")) {
      fail(ErrorKind::Unsupported, "{}",
           is_local ? "its segments are on a server. Give the address of its manifest"
                    : "its segments are not on an HTTP server");
    }
    return reference;
  }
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

bool is_video(pugi::xml_node representation) {
  const pugi::xml_node set = representation.parent();
  return std::ranges::any_of(
      std::array{representation.attribute("mimeType"), set.attribute("mimeType"),
                 representation.attribute("contentType"), set.attribute("contentType")},
      [](pugi::xml_attribute type) { return std::string_view(type.value()).starts_with("video"); });
}

/// Picks the highest resolution, and then the highest bit rate. Trick-mode representations come
/// last, because they hold only a few of the frames.
pugi::xml_node best_video(pugi::xml_node period) {
  const auto rank = [](pugi::xml_node own) {
    const auto stated = [&](const char* name) {
      return own.attribute(name).as_double(own.parent().attribute(name).as_double());
    };
    const bool is_trick_mode =
        !own.parent()
             .find_child_by_attribute("schemeIdUri", "http://dashif.org/guidelines/trickmode")
             .empty();
    return std::tuple(!is_trick_mode, stated("width") * stated("height"), stated("bandwidth"));
  };
  pugi::xml_node best;
  for (const pugi::xml_node set : period.children("AdaptationSet")) {
    for (const pugi::xml_node own : set.children("Representation")) {
      if (is_video(own) && (best.empty() || rank(own) > rank(best))) best = own;
    }
  }
  return best;
}

/// A range such as 100-199 includes its last byte.
Resource resource_at(std::string address, std::string_view range) {
  Resource resource{std::move(address)};
  if (const size_t dash = range.find('-'); dash != std::string_view::npos) {
    constexpr uint64_t kLargest = uint64_t{1} << 60;
    const auto number = [&](size_t at) {
      return static_cast<int64_t>(std::min(leading_number<uint64_t>(range.substr(at)), kLargest));
    };
    resource.start = number(0);
    if (dash + 1 < range.size()) resource.end = number(dash + 1) + 1;
  }
  return resource;
}

}  // namespace

bool is_recorded_dash(std::string_view text, bool is_file) {
  pugi::xml_document document;
  document.load_buffer(text.data(), text.size());
  const pugi::xml_node root = document.child("MPD");
  return !root.empty() &&
         (is_file || std::string_view(root.attribute("type").value()) != "dynamic");
}

DashManifest::DashManifest(std::string_view text, const std::string& location) : base_(location) {
  pugi::xml_document document;
  const pugi::xml_parse_result parsed =
      document.load_buffer(text.data(), text.size(), pugi::parse_default | pugi::parse_trim_pcdata);
  require(static_cast<bool>(parsed), "its manifest is damaged at byte {}: {}", parsed.offset,
          parsed.description());
  const pugi::xml_node root = document.child("MPD");
  const pugi::xml_node period = root.child("Period");
  if (!period.next_sibling("Period").empty()) {
    fail(ErrorKind::Unsupported,
         "its manifest has several periods. Give each a manifest of its own");
  }
  const pugi::xml_node own = best_video(period);
  require(!own.empty(), "it has no video");
  id_ = own.attribute("id").value();
  bandwidth_ = own.attribute("bandwidth").as_llong();
  is_video_alone_ = period.child("AdaptationSet").next_sibling("AdaptationSet").empty();
  length_ = seconds_of_duration(period.attribute("duration").value());
  if (!(length_ > 0)) {
    length_ =
        std::max(0.0, seconds_of_duration(root.attribute("mediaPresentationDuration").value()) -
                          seconds_of_duration(period.attribute("start").value()));
  }
  for (const pugi::xml_node level : {root, period, own.parent(), own}) {
    base_ = resolve_reference(base_, level.child_value("BaseURL"));
  }

  const SegmentDescription description(own);
  pattern_ = description.attribute("media").value();
  first_number_ = description.attribute("startNumber").as_uint(1);
  units_in_second_ = std::max(description.attribute("timescale").as_uint(), 1U);
  if (const pugi::xml_attribute pattern = description.attribute("initialization");
      !pattern.empty()) {
    header_ = Resource{resolve_reference(base_, expanded(pattern.value(), 0, 0))};
  } else if (const pugi::xml_node element = description.child("Initialization"); !element.empty()) {
    header_ = resource_at(resolve_reference(base_, element.attribute("sourceURL").value()),
                          element.attribute("range").value());
  }
  for (const pugi::xml_node item :
       description.child("SegmentURL").parent().children("SegmentURL")) {
    listed_.push_back(resource_at(resolve_reference(base_, item.attribute("media").value()),
                                  item.attribute("mediaRange").value()));
  }
  if (pattern_.empty() && listed_.empty()) listed_.push_back({base_});

  const int64_t origin = description.attribute("presentationTimeOffset").as_llong();
  // The length is often rounded down to a tenth of a second, in which one more segment may start.
  const auto count_to_end = [&](int64_t start, int64_t step) {
    const double left = (length_ + 0.1) * units_in_second_ + static_cast<double>(origin) -
                        static_cast<double>(start);
    return length_ > 0 ? std::ceil(left / static_cast<double>(step)) : HUGE_VAL;
  };
  const pugi::xml_node timeline = description.child("SegmentTimeline");
  has_timeline_ = !timeline.empty();
  for (const pugi::xml_node run : timeline.children("S")) {
    const int64_t start = run.attribute("t").as_llong(
        runs_.empty()
            ? 0
            : runs_.back().start +
                  runs_.back().step * static_cast<int64_t>(size_ - runs_.back().first_index));
    const int64_t step = run.attribute("d").as_llong();
    double count = run.attribute("r").as_double() + 1;
    // A negative number of repeats lasts until the next run, or to the end.
    if (count < 1) {
      const pugi::xml_attribute next = run.next_sibling("S").attribute("t");
      has_timeline_ &= !next.empty();
      count = next.empty() ? count_to_end(start, step)
                           : std::ceil((next.as_double() - static_cast<double>(start)) /
                                       static_cast<double>(step));
    }
    add_run(start, step, count);
  }
  if (timeline.empty()) {
    const int64_t step = std::max<int64_t>(description.attribute("duration").as_llong(), 1);
    const bool is_only_one = description.attribute("duration").empty();
    add_run(origin, step,
            !listed_.empty() ? static_cast<double>(listed_.size())
            : is_only_one    ? 1
                             : count_to_end(origin, step));
  }
  if (!listed_.empty()) size_ = std::min(size_, listed_.size());
  require(size_ > 0, "its manifest lists no segments");
}

void DashManifest::add_run(int64_t start, int64_t step, double count) {
  // With these limits, no time can overflow.
  constexpr int64_t kLatestStart = int64_t{1} << 62;
  constexpr int64_t kLongestStep = kLatestStart / 2 / kMostSegments;
  require(
      start >= 0 && start <= kLatestStart && step > 0 && step <= kLongestStep && !std::isnan(count),
      "its manifest gives a segment an impossible time");
  runs_.push_back({size_, start, step});
  size_ += static_cast<size_t>(std::clamp(count, 0.0, static_cast<double>(kMostSegments - size_)));
}

DashManifest::Segment DashManifest::segment(size_t index) const {
  const Run& run = *std::prev(std::ranges::upper_bound(runs_, index, {}, &Run::first_index));
  const int64_t time = run.start + run.step * static_cast<int64_t>(index - run.first_index);
  const int64_t number = first_number_ + static_cast<int64_t>(index);
  const double start = static_cast<double>(time - runs_.front().start) / units_in_second_;
  return {listed_.empty() ? Resource{resolve_reference(base_, expanded(pattern_, number, time))}
                          : listed_[index],
          start, start + static_cast<double>(run.step) / units_in_second_};
}

std::optional<Resource> DashManifest::single_file() const {
  if (listed_.empty()) return std::nullopt;
  const auto is_there = [&](const Resource& part) {
    return part.address == listed_.front().address;
  };
  if (!std::ranges::all_of(listed_, is_there) || (header_ && !is_there(*header_)))
    return std::nullopt;
  return Resource{listed_.front().address, 0, listed_.back().end};
}

/// Between each pair of dollar signs is a name, perhaps with a width, as in $Number%05d$.
std::string DashManifest::expanded(std::string_view pattern, int64_t number, int64_t time) const {
  std::string name;
  for (size_t open = 0, close = 0; (open = pattern.find('$')) != std::string_view::npos &&
                                   (close = pattern.find('$', open + 1)) != std::string_view::npos;
       pattern.remove_prefix(close + 1)) {
    name += pattern.substr(0, open);
    const std::string_view field = pattern.substr(open + 1, close - open - 1);
    if (field.empty() || field == "RepresentationID") {
      name += field.empty() ? "$" : id_;
      continue;
    }
    const int64_t value = field.starts_with("Time")        ? time
                          : field.starts_with("Bandwidth") ? bandwidth_
                                                           : number;
    const unsigned width = leading_number<uint8_t>(field.substr(field.find('%') + 1));
    name += fmt::format("{:0{}}", value, width);
  }
  return name.append(pattern);
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
