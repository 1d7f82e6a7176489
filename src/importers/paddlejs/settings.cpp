#include "importers/paddlejs/settings.h"

#include <algorithm>

#include "base/check.h"

namespace ferrule::paddlejs {
namespace {

/// Whether an attribute only steers training, a choice of kernel or Paddle's int8 kernels.
bool is_hint(std::string_view name) {
  for (const char* start :
       {"use_", "op_", "Scale_", "__@", "mkldnn_", "workspace_size", "is_test", "momentum",
        "exhaustive_search", "force_fp32_output", "force_cpu", "trainable_statistics", "inplace",
        "out_threshold", "with_quant_attr"}) {
    if (name.starts_with(start)) return true;
  }
  return name == "name";
}

bool says_channels_first(const Json& attribute) {
  return (attribute.key.ends_with("data_format") || attribute.key == "data_layout") &&
         (attribute.text == "NCHW" || attribute.text == "NCDHW" || attribute.text == "AnyLayout");
}

[[noreturn]] void refuse_attribute(const Json& attribute) {
  fail(ErrorKind::Unsupported, "its attribute \"{}\"{} is not supported", attribute.key,
       attribute.text.empty() ? "" : fmt::format(" of \"{}\"", attribute.text));
}

}  // namespace

const Json& Settings::operator[](const char* name) {
  return *used_.emplace_back(&(*attributes_)[name]);
}

const Json& Settings::either(const char* name, const char* other) {
  const Json& first = (*this)[name];
  const Json& second = (*this)[other];
  return first.is_off() && !second.is_null() ? second : first;
}

int64_t Settings::integer(const char* name, int64_t fallback) {
  const Json& value = (*this)[name];
  return value.is_null() ? fallback : value.integer();
}

float Settings::real(const char* name, float fallback) {
  const Json& value = (*this)[name];
  return value.is_null() ? fallback : static_cast<float>(value.real());
}

bool Settings::flag(const char* name, bool fallback) {
  return integer(name, fallback ? 1 : 0) != 0;
}

size_t Settings::choice(const char* name, std::initializer_list<const char*> choices) {
  const Json& value = (*this)[name];
  if (value.is_off()) return 0;
  const auto* found = std::ranges::find(choices, value.string());
  if (found == choices.end()) refuse_attribute(value);
  return found - choices.begin();
}

void Settings::ignore(std::initializer_list<const char*> names) {
  for (const char* name : names) (*this)[name];
}

void Settings::refuse_the_rest() const {
  require(attributes_->is_off() || attributes_->kind == Json::Kind::Object,
          "its attributes must be an object");
  for (const Json& attribute : attributes_->items) {
    if (attribute.is_off() || is_hint(attribute.key) || says_channels_first(attribute)) continue;
    if (std::ranges::find(used_, &attribute) == used_.end()) refuse_attribute(attribute);
  }
}

}  // namespace ferrule::paddlejs
