// A YAML reader whose errors give the line of the mistake.
#pragma once

#include <yaml-cpp/yaml.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"

namespace ferrule::stream {

/// A key and its value. Errors start with the file, the line and the key.
class YamlEntry {
 public:
  /// The file as a whole.
  YamlEntry(const std::string& path, const std::string& encoding);

  const std::string& key() const { return key_; }

  /// The entries of a map, in the file's order. Throws if a key comes twice.
  std::vector<YamlEntry> entries() const;
  /// Throws if the map has any other key. An underscore in a key counts as a hyphen.
  void expect_keys(std::span<const std::string_view> known) const;
  std::optional<YamlEntry> find(std::string_view key) const;
  YamlEntry at(std::string_view key) const;

  std::string text() const;
  /// The items of a list, or else the one value.
  std::vector<YamlEntry> items() const;

  /// Calls `action`, and prefixes any Error from it with this entry's file, line and key.
  void blame(FunctionRef<void()> action) const;
  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  YamlEntry(std::string path, int line, std::string key, const YAML::Node& value)
      : path_(std::move(path)),
        line_(line),
        key_(std::move(key)),
        value_(std::make_shared<YAML::Node>(value)) {}

  /// The location and the reason. If the key or the value is a URL, its secrets are left out.
  std::string message(std::string_view reason) const;

  std::string path_;
  /// Counts from 0.
  int line_ = 0;
  std::string key_;
  /// A pointer, because assigning to a node would change the document.
  std::shared_ptr<const YAML::Node> value_;
};

}  // namespace ferrule::stream
