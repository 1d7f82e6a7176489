#include "engine/caches.h"

#include <algorithm>
#include <cctype>

#include "ops/operator.h"

namespace ferrule::engine {

bool mentions(std::string_view name, std::string_view word) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return !std::ranges::search(name, word, {}, lower).empty();
}

const ValueInfo* present_of(const ValueInfo& past, const std::vector<ValueInfo>& outputs) {
  for (const std::string_view prefix : {"past_key_values", "past"}) {
    if (!past.name.starts_with(prefix)) continue;
    const std::string name = "present" + past.name.substr(prefix.size());
    const auto found = std::ranges::find(outputs, name, &ValueInfo::name);
    if (found != outputs.end()) return &*found;
  }
  return nullptr;
}

bool is_cross_cache(const ValueInfo& input) {
  return input.name.starts_with("past") &&
         (mentions(input.name, "encoder") || mentions(input.name, "cross"));
}

std::map<std::string, std::string> cache_pairs(const Signature& signature) {
  std::map<std::string, std::string> pairs;
  for (const ValueInfo& input : signature.inputs) {
    const ValueInfo* present = present_of(input, signature.outputs);
    if (present != nullptr && !is_cross_cache(input)) pairs[input.name] = present->name;
  }
  return pairs;
}

std::optional<size_t> length_axis(const ValueInfo& state) {
  if (!state.type.shape) return std::nullopt;
  const std::vector<Axis>& axes = *state.type.shape;
  for (size_t i = 0; i < axes.size(); ++i) {
    const std::string& name = axes[i].name;
    if (!axes[i].size && (mentions(name, "past") || mentions(name, "seq"))) return i;
  }
  if (axes.size() >= 4 && !axes[axes.size() - 2].size) return axes.size() - 2;
  return std::nullopt;
}

int64_t sliding_window_of(const ir::Graph& graph, size_t output) {
  const ir::Node* node = graph.outputs()[output]->producer();
  while (node != nullptr && (node->is("Cast") || node->is("Identity"))) {
    node = node->input(0)->producer();
  }
  const bool slides = node != nullptr && node->is("SlideCache", ops::kFusedDomain);
  return slides ? node->attributes.integer("window") : 0;
}

Shape state_shape(const ValueInfo& input, const ValueInfo* output, int64_t batch, int64_t length) {
  require(input.type.shape.has_value(),
          "the model does not give the shape of the state \"{}\". Give it a first value",
          input.name);
  const std::vector<Axis>& axes = *input.type.shape;
  const bool has_twin =
      output != nullptr && output->type.shape && output->type.shape->size() == axes.size();
  const std::optional<size_t> growing = length_axis(input);
  Shape shape;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t guess = has_twin ? (*output->type.shape)[i].size.value_or(batch) : batch;
    shape.push_back(axes[i].size.value_or(i == growing ? length : guess));
  }
  return shape;
}

}  // namespace ferrule::engine
