// A JSON tree that can be destroyed when memory has run out.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "base/limits.h"

namespace ferrule::engine {

using Json = nlohmann::json;

/// Owns a tree. Json's own destructor allocates unless the value is empty, and so would end the
/// process if that failed. Make inner objects with Json::object(), too: a null that fails to
/// become one is left broken.
class JsonTree {
 public:
  JsonTree() : root(Json::object()) {}
  explicit JsonTree(std::string_view text) : root(parse(text)) {}
  JsonTree(const JsonTree&) = delete;
  JsonTree& operator=(const JsonTree&) = delete;
  ~JsonTree() { take_apart(root); }  // NOLINT(bugprone-exception-escape)

  Json root;

 private:
  static Json parse(std::string_view text) {
    limits::check_json(text);
    return Json::parse(text);
  }

  static void take_apart(Json& json) {
    if (!json.is_structured()) return;
    for (Json& item : json) take_apart(item);
    json.clear();
  }
};

}  // namespace ferrule::engine
