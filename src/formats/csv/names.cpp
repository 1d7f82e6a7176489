#include "formats/csv/names.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <unordered_map>

namespace ferrule::csv {

namespace {

std::string match_key(std::string_view name) {
  std::string loose;
  for (const unsigned char c : trimmed(name)) {
    if (std::isalnum(c) != 0 || c >= 0x80) loose += static_cast<char>(std::tolower(c));
  }
  return loose.empty() ? std::string(name) : loose;
}

}  // namespace

std::vector<std::vector<size_t>> find_names(const Record& header,
                                            const std::vector<std::string>& names) {
  std::unordered_map<std::string, std::vector<size_t>> loose;
  for (size_t i = 0; i < header.cells.size(); ++i) loose[match_key(header.cells[i])].push_back(i);
  std::vector<std::vector<size_t>> places;
  for (const std::string& name : names) {
    std::vector<size_t>& found = places.emplace_back(loose[match_key(name)]);
    const bool has_exact =
        std::ranges::any_of(found, [&](size_t i) { return header.cells[i] == name; });
    // A cell that equals one name exactly does not match any other name.
    std::erase_if(found, [&](size_t i) {
      return header.cells[i] != name &&
             (has_exact || std::ranges::count(names, header.cells[i]) > 0);
    });
  }
  return places;
}

std::vector<std::string> missing_names(const Record& header,
                                       const std::vector<std::string>& names) {
  std::vector<std::string> missing;
  const auto places = find_names(header, names);
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i].empty()) missing.push_back(names[i]);
  }
  return missing;
}

std::string quoted_list(std::span<const std::string> names) {
  constexpr size_t kMostShown = 20;
  return fmt::format("\"{:.60}\"{}",
                     fmt::join(names.first(std::min(names.size(), kMostShown)), "\", \""),
                     names.size() > kMostShown ? ", ..." : "");
}

}  // namespace ferrule::csv
