#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace ferrule::ortapi {

using Entries = std::map<std::string, std::string, std::less<>>;

/// Null if there is none.
const char* find_entry(const Entries& entries, std::string_view key);

}  // namespace ferrule::ortapi

struct OrtKeyValuePairs {
  explicit OrtKeyValuePairs(ferrule::ortapi::Entries initial = {});
  /// Must be called after each change to `entries`.
  void list_entries();

  ferrule::ortapi::Entries entries;
  std::vector<const char*> keys;
  std::vector<const char*> values;
};
