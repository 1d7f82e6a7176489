#include "importers/paddlejs/operators.h"

#include <algorithm>

namespace ferrule::paddlejs {
namespace {

struct Translator {
  const char* type;
  Variables (*function)(Step&);
  const char* variant = "";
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
    {"box_coder", box_coder},
    {"cast", cast},
    {"concat", concat},
    {"concat_mul", concat},
    {"connect", connect},
    {"conv2d", convolution},
    {"conv2d-elementwise_add", merged_convolution},
    {"conv2d-elementwise_add-leaky_relu", merged_convolution, "leaky_relu"},
    {"conv2d_depthwise", convolution, "depthwise"},
    {"conv2d_elementwise_add", merged_convolution},
    {"conv2d_packing", convolution},
    {"conv2d_transpose", convolution, "transposed"},
    {"density_prior_box", prior_boxes, "density"},
    {"depthwise_conv2d", convolution, "depthwise"},
    {"elementwise_add", elementwise, "Add"},
    {"elementwise_div", elementwise, "Div"},
    {"elementwise_mul", elementwise, "Mul"},
    {"elementwise_pow", elementwise, "Pow"},
    {"elementwise_sub", elementwise, "Sub"},
    {"fc", fully_connected},
    {"fill_constant_batch_size_like", fill_like},
    {"flatten2", flatten_to_matrix},
    {"flatten_contiguous_range", flatten},
    {"greater_than", elementwise, "Greater"},
    {"matmul", matmul},
    {"matmul_v2", matmul},
    {"max_pool2d_with_index", pool, "max"},
    {"mul", mul},
    {"multiclass_nms", multiclass_nms},
    {"nearest_interp", interpolate, "nearest"},
    {"nearest_interp_v2", interpolate, "nearest"},
    {"nhwc_2_nchw", interleave_channels},
    {"pack_out", same_values},
    {"packed_2_unpacked", same_values},
    {"pad3d", pad},
    {"pool2d", pool},
    {"pool2d_avg", pool, "avg"},
    {"pool2d_avg_adaptive", pool, "avg_adaptive"},
    {"pool2d_max", pool, "max"},
    {"pool2d_winograd", pool},
    {"prelu", prelu},
    {"prior_box", prior_boxes},
    {"reduce_mean", reduce, "ReduceMean"},
    {"reduce_sum", reduce, "ReduceSum"},
    {"reshape", reshape},
    {"reshape2", reshape},
    {"rnn_cell", rnn_state},
    {"rnn_hidden", rnn_state, "hidden"},
    {"rnn_matmul", rnn_matmul},
    {"rnn_origin", rnn_origin},
    {"shuffle_channel", shuffle_channel},
    {"slice", slice},
    {"softmax", softmax},
    {"split", split},
    {"squeeze2", squeeze},
    {"stack", stack},
    {"transpose", transpose},
    {"transpose2", transpose},
    {"unpacked_2_packed", same_values},
    {"unsqueeze2", unsqueeze},
    {"where", where},
};

const Translator& translator_of(const std::string& type) {
  for (const Translator& translator : kTranslators) {
    if (translator.type == type) return translator;
  }
  if (is_activation(type)) return kActivation;
  fail(ErrorKind::Unsupported, "the Paddle.js operator \"{}\" is not supported", type);
}

}  // namespace

bool Step::has(const char* slot) const {
  return std::ranges::find(operation.inputs, slot, &Slot::name) != operation.inputs.end();
}

Variables Step::read(const char* slot, bool is_batch, bool is_single) {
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

Variables Step::samples(const char* slot) { return read(slot, true, false); }
Variable* Step::sample(const char* slot) { return read(slot, true, true)[0]; }
Variable* Step::weight(const char* slot) { return read(slot, false, true)[0]; }
Variables Step::weights(const char* slot) { return read(slot, false, false); }

void Step::refuse_other_slots() const {
  for (const Slot& input : operation.inputs) {
    if (std::ranges::find(used_, &input) != used_.end()) continue;
    fail(ErrorKind::Unsupported, "its input \"{}\" is not supported", input.name);
  }
}

void check_supported(const std::string& type) { translator_of(type); }

void check_attribute(bool is_valid, const char* name, const char* wanted, Variable* of) {
  if (is_valid) return;
  require(of == nullptr, "\"{}\" must be {} of its input, whose shape is {}", name, wanted,
          of ? shape_of(of) : ir::Dims());
  fail("\"{}\" must be {}", name, wanted);
}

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
