#include "ops/nn/checks.h"

namespace ferrule::ops {

int64_t count_attribute(const Node& node, std::string_view name, int64_t fallback) {
  const int64_t count =
      fallback == 0 ? node.attributes.integer(name) : node.attributes.integer(name, fallback);
  if (count < 1 || count > INT32_MAX) {
    fail(ErrorKind::InvalidModel, "the attribute \"{}\" must be from 1 to {}, but is {}", name,
         INT32_MAX, count);
  }
  return count;
}

void check_groups(const Dim& channels, int64_t groups) {
  require(!channels.is_constant() || channels.value() % groups == 0,
          "{} channels cannot be split into {} groups", channels, groups);
}

void expect_shape(const Dims& actual, std::string_view what, const Dims& expected) {
  require(!differs(actual, expected), "the shape of {} must be {}, but is {}", what, expected,
          actual);
}

Dim scalar_element(Inference& rule, size_t input, std::string_view what) {
  const std::optional<Dims> elements = rule.elements(input);
  if (!elements) return {};
  require(elements->size() == 1, "{} must be one number, but has {} elements", what,
          elements->size());
  return elements->front();
}

}  // namespace ferrule::ops
