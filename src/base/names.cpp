#include "base/names.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>
#include <vector>

#include "base/check.h"

namespace ferrule {
namespace {

/// The Levenshtein distance, ignoring case.
size_t edit_distance(std::string_view a, std::string_view b) {
  constexpr size_t kLongest = 256;
  a = a.substr(0, kLongest);
  b = b.substr(0, kLongest);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const bool is_same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(b[j]));
      const size_t best = std::min({diagonal + (is_same ? 0 : 1), row[j] + 1, row[j + 1] + 1});
      diagonal = std::exchange(row[j + 1], best);
    }
  }
  return row.back();
}

}  // namespace

std::string suggestion_for(std::string_view name, std::span<const std::string_view> known) {
  std::string suggestion;
  size_t nearest = std::max<size_t>(2, name.size() / 3) + 1;
  for (const std::string_view other : known) {
    const size_t distance = edit_distance(name, other);
    if (distance < nearest && distance < other.size()) {
      nearest = distance;
      suggestion = fmt::format(" Did you mean \"{}\"?", other);
    }
  }
  return suggestion;
}

size_t choose_name(std::string_view what, std::string_view name,
                   std::span<const std::string_view> known) {
  const auto found = std::ranges::find(known, name);
  if (found != known.end()) return found - known.begin();
  std::string choices;
  for (const std::string_view other : known) {
    choices += fmt::format("{}{}", choices.empty() ? "" : ", ", other);
  }
  fail("there is no {} \"{}\".{} The choices are: {}", what, name, suggestion_for(name, known),
       choices.empty() ? "none" : choices);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string some_names(std::span<const std::string> names) {
  constexpr size_t kMost = 3;
  std::string text;
  for (const std::string& name : names.first(std::min(kMost, names.size()))) {
    text += fmt::format("{}\"{}\"", text.empty() ? "" : ", ", name);
  }
  return names.size() > kMost ? fmt::format("{} and {} more", text, names.size() - kMost) : text;
}

std::string one_of(std::span<const std::string> names) {
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    text += fmt::format("{}\"{}\"", i == 0 ? "" : i + 1 < names.size() ? ", " : " or ", names[i]);
  }
  return text;
}

}  // namespace ferrule
