#include "ortapi/key_values.h"

#include "ortapi/table.h"

OrtKeyValuePairs::OrtKeyValuePairs(ferrule::ortapi::Entries initial) : entries(std::move(initial)) {
  list_entries();
}

void OrtKeyValuePairs::list_entries() {
  keys.clear();
  values.clear();
  for (const auto& [key, value] : entries) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
}

namespace ferrule::ortapi {

const char* find_entry(const Entries& entries, std::string_view key) {
  const auto found = entries.find(key);
  return found == entries.end() ? nullptr : found->second.c_str();
}

void fill_key_value_slots(OrtApi& api) {
  api.CreateKeyValuePairs = [](OrtKeyValuePairs*& out) { out = new OrtKeyValuePairs; };
  api.ReleaseKeyValuePairs.deletes();
  api.AddKeyValuePair = [](OrtKeyValuePairs& pairs, std::string_view key, std::string_view value) {
    if (key.empty()) return;
    pairs.entries[std::string(key)] = value;
    pairs.list_entries();
  };
  api.RemoveKeyValuePair = [](OrtKeyValuePairs& pairs, std::string_view key) {
    pairs.entries.erase(std::string(key));
    pairs.list_entries();
  };
  api.GetKeyValue = [](const OrtKeyValuePairs* pairs, const char* key) {
    return pairs == nullptr || key == nullptr ? nullptr : find_entry(pairs->entries, key);
  };
  api.GetKeyValuePairs = [](const OrtKeyValuePairs* pairs, const char* const*& keys,
                            const char* const*& values, size_t& count) {
    keys = pairs == nullptr ? nullptr : pairs->keys.data();
    values = pairs == nullptr ? nullptr : pairs->values.data();
    count = pairs == nullptr ? 0 : pairs->keys.size();
  };
}

}  // namespace ferrule::ortapi
