// Reading YAML so that every mistake is named with its line.
#pragma once

#include <yaml-cpp/yaml.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"

namespace ferrule::cli {

/// A key and its value. Errors start with the file, the line and the key.
class YamlEntry {
 public:
  /// The file as a whole.
  YamlEntry(const std::string& path, const std::string& encoding);

  const std::string& key() const { return key_; }

  /// The entries of a map, in the file's order. Throws if a key comes twice.
  std::vector<YamlEntry> entries() const;
  /// Throws if the map has any other key. In these an underscore may stand for a hyphen.
  void expect_keys(std::span<const std::string_view> known) const;
  std::optional<YamlEntry> find(std::string_view key) const;
  YamlEntry at(std::string_view key) const;

  std::string text() const;
  /// The items of a list, or else the one value.
  std::vector<YamlEntry> items() const;

  /// Calls `action`, and says of its error that this entry is the cause.
  void blame(FunctionRef<void()> action) const;
  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  YamlEntry(std::string path, int line, std::string key, const YAML::Node& value)
      : path_(std::move(path)),
        line_(line),
        key_(std::move(key)),
        value_(std::make_shared<YAML::Node>(value)) {}

  /// The place and the reason, without the secrets of an address that stands here.
  std::string message(std::string_view reason) const;

  std::string path_;
  /// From 0.
  int line_ = 0;
  std::string key_;
  /// A pointer, because assigning to a node would change the document.
  std::shared_ptr<const YAML::Node> value_;
};

}  // namespace ferrule::cli
