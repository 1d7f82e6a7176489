#include "importers/paddlejs/json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/check.h"
#include "base/limits.h"

namespace ferrule::paddlejs {
namespace {

/// A SAX handler for nlohmann's parser. The library's own tree would take 16 bytes per weight.
class TreeBuilder {
 public:
  TreeBuilder(std::string_view text, Json& root) : text_(text), root_(root) {}

  bool null() { return add(Json::Kind::Null) != nullptr; }
  bool boolean(bool value) { return number(value ? 1 : 0); }
  bool number_integer(int64_t value) { return number(static_cast<double>(value)); }
  bool number_unsigned(uint64_t value) { return number(static_cast<double>(value)); }
  bool number_float(double value, const std::string& /*spelling*/) { return number(value); }
  bool string(std::string& value) {
    add(Json::Kind::Text)->text = value;
    return true;
  }
  static bool binary(nlohmann::json::binary_t& /*value*/) { return false; }
  bool key(std::string& name) {
    key_ = name;
    return true;
  }
  bool start_object(size_t /*size*/) { return open(Json::Kind::Object); }
  bool start_array(size_t /*size*/) { return open(Json::Kind::List); }
  bool end_object() { return end_array(); }
  bool end_array() {
    open_.pop_back();
    return true;
  }

  [[noreturn]] bool parse_error(size_t position, const std::string& /*token*/,
                                const std::exception& error) const {
    const std::string_view before = text_.substr(0, std::max<size_t>(position, 1) - 1);
    // Keep the library's message, but drop its error number and the token, which can be long or
    // invalid UTF-8.
    std::string_view cause = error.what();
    cause = cause.substr(0, cause.find("; last read"));
    const size_t dash = cause.find(" - ");
    cause = dash == std::string_view::npos ? "a number is too large" : cause.substr(dash + 3);
    fail("invalid JSON at line {}, column {}: {}", 1 + std::ranges::count(before, '\n'),
         before.size() - before.rfind('\n'), cause);
  }

 private:
  Json* add(Json::Kind kind) {
    Json& value = open_.empty() ? root_ : open_.back()->items.emplace_back();
    value.kind = kind;
    value.key = std::exchange(key_, {});
    return &value;
  }

  bool number(double value) {
    if (!open_.empty() && open_.back()->floats) {
      open_.back()->floats->push_back(static_cast<float>(value));
    } else {
      add(Json::Kind::Number)->number = value;
    }
    return true;
  }

  bool open(Json::Kind kind) {
    // The parser does not recurse, but the tree's destructor does.
    limits::check_nesting(open_.size() + 1, "its lists and objects");
    Json* value = add(kind);
    if (kind == Json::Kind::List &&
        (open_.empty() || value->key == "data" || open_.back()->floats)) {
      value->floats = std::make_shared<std::vector<float>>();
    }
    open_.push_back(value);
    return true;
  }

  std::string_view text_;
  Json& root_;
  std::vector<Json*> open_;
  std::string key_;
};

[[noreturn]] void wrong_kind(const Json& value, std::string_view wanted) {
  if (value.key.empty()) fail("{} is missing where one is needed", wanted);
  fail("\"{}\" must be {}", value.key, wanted);
}

bool is_whole(const Json& value) {
  return value.kind == Json::Kind::Number && value.number == std::floor(value.number);
}

}  // namespace

const Json& Json::operator[](std::string_view name) const {
  static const Json none;
  for (const Json& item : items) {
    if (item.key == name) return item;
  }
  return none;
}

bool Json::is_off() const {
  return number == 0 && text.empty() && items.empty() && (!floats || floats->empty());
}

const Json& Json::operator[](const char* name) const { return (*this)[std::string_view(name)]; }

double Json::real() const {
  if (kind == Kind::Number) return number;
  try {
    const Json quoted = parse_json(text);
    if (quoted.kind == Kind::Number) return quoted.number;
  } catch (const Error&) {
    wrong_kind(*this, "a number");
  }
  wrong_kind(*this, "a number");
}

int64_t Json::integer() const {
  if (!is_whole(*this)) wrong_kind(*this, "a whole number");
  return static_cast<int64_t>(std::clamp<double>(number, -INT32_MAX, INT32_MAX));
}

std::vector<int64_t> Json::integers() const {
  if (kind == Kind::Number) return {integer()};
  if ((kind != Kind::List && !is_null()) || !std::ranges::all_of(items, is_whole)) {
    wrong_kind(*this, "a list of whole numbers");
  }
  std::vector<int64_t> numbers;
  for (const Json& item : items) numbers.push_back(item.integer());
  return numbers;
}

std::vector<float> Json::reals() const {
  std::vector<float> values;
  if (kind != Kind::List && !is_null()) values.push_back(static_cast<float>(real()));
  for (const Json& item : items) values.push_back(static_cast<float>(item.real()));
  return values;
}

const std::string& Json::string() const {
  if (kind != Kind::Text) wrong_kind(*this, "a string");
  return text;
}

Json parse_json(std::string_view text) {
  limits::check_size(text.size(), limits::kTextBytes, "JSON");
  Json root;
  TreeBuilder builder(text, root);
  nlohmann::json::sax_parse(text.data(), text.data() + text.size(), &builder);
  return root;
}

}  // namespace ferrule::paddlejs
