#include "importers/paddlejs/operators.h"

#include <algorithm>

namespace ferrule::paddlejs {
namespace {

struct Translator {
  std::string_view type;
  Variables (*function)(Step&);
  std::string_view variant = {};
};

/// A convolution, its bias and perhaps an activation, with an object of attributes each.
Variables merged_convolution(Step& step) {
  const std::vector<Json>& parts = (*step.operation.json)["sub-attrs"].items;
  const bool is_activated = !step.variant.empty();
  const size_t count = is_activated ? 3 : 2;
  require(parts.size() == count, "\"sub-attrs\" must be a list of {} objects", count);
  step.settings.refuse_the_rest();
  step.settings = Settings(parts[0]);
  Variable* y = convolution(step)[0];
  Settings sum(parts[1]);
  y = combine(step.add, "Add", y, step.weight("Y"), sum.integer("axis", 1));
  sum.refuse_the_rest();
  if (!is_activated) return {y};
  Settings last(parts[2]);
  y = activate(step.add, step.variant, y, last);
  last.refuse_the_rest();
  return {y};
}

Variables activation(Step& step) {
  return {activate(step.add, step.operation.type, step.sample(), step.settings)};
}

constexpr Translator kActivation{"", activation};

constexpr Translator kTranslators[] = {
    {"arg_max", arg_extreme, "ArgMax"},
    {"arg_min", arg_extreme, "ArgMin"},
    {"batch_norm", batch_norm},
    {"batchnorm", batch_norm},
    {"bilinear_interp", interpolate, "bilinear"},
    {"bilinear_interp_v2", interpolate, "bilinear"},
    {"cast", cast},
    {"concat", concat},
    {"concat_mul", concat},
    {"connect", connect},
    {"conv2d", convolution},
    {"conv2d-elementwise_add", merged_convolution},
    {"conv2d-elementwise_add-leaky_relu", merged_convolution, "leaky_relu"},
    {"conv2d_transpose", convolution, "transposed"},
    {"depthwise_conv2d", convolution, "depthwise"},
    {"elementwise_add", elementwise, "Add"},
    {"elementwise_div", elementwise, "Div"},
    {"elementwise_mul", elementwise, "Mul"},
    {"elementwise_pow", elementwise, "Pow"},
    {"elementwise_sub", elementwise, "Sub"},
    {"fc", fully_connected},
    {"flatten_contiguous_range", flatten},
    {"matmul", matmul},
    {"max_pool2d_with_index", pool, "max"},
    {"mul", mul},
    {"nearest_interp", interpolate, "nearest"},
    {"nearest_interp_v2", interpolate, "nearest"},
    {"pad3d", pad},
    {"pool2d", pool},
    {"reduce_mean", reduce_mean},
    {"reshape", reshape},
    {"reshape2", reshape},
    {"slice", slice},
    {"softmax", softmax},
    {"split", split},
    {"squeeze2", squeeze},
    {"stack", stack},
    {"transpose", transpose},
    {"transpose2", transpose},
    {"unsqueeze2", unsqueeze},
};

const Translator& translator_of(const std::string& type) {
  for (const Translator& translator : kTranslators) {
    if (translator.type == type) return translator;
  }
  if (is_activation(type)) return kActivation;
  fail(ErrorKind::Unsupported, "the Paddle.js operator \"{}\" is not supported", type);
}

}  // namespace

bool Step::has(std::string_view slot) const {
  return std::ranges::find(operation.inputs, slot, &Slot::name) != operation.inputs.end();
}

Variables Step::read(std::string_view slot, bool is_batch, bool is_single) {
  Variables variables;
  for (const Slot& input : operation.inputs) {
    if (input.name != slot) continue;
    used_.push_back(&input);
    for (const std::string& name : input.variables) variables.push_back(read_(name, is_batch));
  }
  require(!is_single || variables.size() == 1,
          "its input \"{}\" must name one variable, but names {}", slot, variables.size());
  return variables;
}

Variables Step::samples(std::string_view slot) { return read(slot, true, false); }
Variable* Step::sample(std::string_view slot) { return read(slot, true, true)[0]; }
Variable* Step::weight(std::string_view slot) { return read(slot, false, true)[0]; }

void Step::refuse_other_slots() const {
  for (const Slot& input : operation.inputs) {
    if (std::ranges::find(used_, &input) != used_.end()) continue;
    fail(ErrorKind::Unsupported, "its input \"{}\" is not supported", input.name);
  }
}

void check_supported(const std::string& type) { translator_of(type); }

Variables translate(Step& step) {
  const Translator& translator = translator_of(step.operation.type);
  step.variant = translator.variant;
  Variables results = translator.function(step);
  const size_t count = results.size() - (step.operation.mask.empty() ? 0 : 1);
  require(count == step.operation.results.size(), "it has {} results, but names {}", count,
          step.operation.results.size());
  for (size_t i = 0; i < count; ++i) results[i] = activate_fused(step, results[i]);
  step.refuse_other_slots();
  step.settings.refuse_the_rest();
  return results;
}

}  // namespace ferrule::paddlejs
