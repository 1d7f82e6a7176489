#include <cmath>
#include <numbers>

#include "base/convert.h"
#include "base/data_type.h"
#include "base/shapes.h"
#include "graph/constant.h"
#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

Pattern unary(std::string_view op_type, const Pattern& x) { return Pattern::op(op_type, {x}); }
Pattern power(const Pattern& x, double exponent) { return Pattern::op("Pow", {x, exponent}); }
Pattern square(const Pattern& x) { return power(x, 2) | x * x; }
Pattern over(const Pattern& x, double divisor) { return x / divisor | x * (1 / divisor); }

/// x * gate / divisor, associated in any way.
Pattern gated(const Pattern& x, const Pattern& gate, double divisor) {
  return over(x * gate, divisor) | over(x, divisor) * gate | x * over(gate, divisor);
}

Pattern floating() {
  return Pattern().where([](const Variable& v) { return is_floating(v.fact.type); });
}

/// Whether a Clip node has the bounds 0 and 6.
bool clips_to_six(const Variable& clipped) {
  const Node* clip = clipped.producer();
  if (clip == nullptr || !clip->is("Clip")) return false;
  if (clip->opset >= 11)
    return ir::scalar_of(clip->input(1)) == 0 && ir::scalar_of(clip->input(2)) == 6;
  return clip->attributes.real("min", -1) == 0 && clip->attributes.real("max", -1) == 6;
}

bool is_sixth_and_half(const Variable& gate) {
  const Node* node = gate.producer();
  return node != nullptr && node->is("HardSigmoid") &&
         std::abs(node->attributes.real("alpha", 0.2F) - 1.0 / 6) < 5e-8 &&
         node->attributes.real("beta", 0.5F) == 0.5F;
}

void add_activations(Rewriter& rewriter) {
  const Pattern x = floating();

  const Pattern alpha = Pattern::scalar();
  rewriter.add(x * unary("Sigmoid", x | x * alpha), [=](const Match& m, Builder& add) -> Variable* {
    const double factor = m[alpha] == nullptr ? 1 : m.number(alpha);
    if (static_cast<float>(factor) != factor) return nullptr;
    return add("Swish", {m[x]}, {{"alpha", static_cast<float>(factor)}});
  });

  rewriter.add(x * unary("Tanh", unary("Softplus", x)),
               [=](const Match& m, Builder& add) { return add("Mish", {m[x]}); });

  rewriter.add(gated(x, unary("Erf", over(x, std::numbers::sqrt2)) + 1.0, 2),
               [=](const Match& m, Builder& add) { return add("Gelu", {m[x]}); });

  const double root = std::sqrt(2 / std::numbers::pi);
  const double cubic = 0.044715;
  const Pattern cube = power(x, 3) | square(x) * x;
  const Pattern inner =
      (x + cube * cubic) * root | (x * root) * (((x * cubic) * x | square(x) * cubic) + 1.0);
  rewriter.add(gated(x, unary("Tanh", inner) + 1.0, 2), [=](const Match& m, Builder& add) {
    return add("Gelu", {m[x]}, {{"approximate", std::string("tanh")}});
  });

  rewriter.add(x * unary("HardSigmoid", x).where(is_sixth_and_half) |
                   gated(x, Pattern::op_starting("Clip", {x + 3.0}).where(clips_to_six), 6),
               [=](const Match& m, Builder& add) { return add("HardSwish", {m[x]}); });
}

/// The first axis of a ReduceMean that keeps its rank and reduces every axis from there on.
std::optional<int64_t> trailing_mean_axis(const Node& mean) {
  const auto axes = reduced_axes(mean);
  if (!axes || axes->empty() || !mean.attributes.flag("keepdims", true) ||
      axes->front() + std::ssize(*axes) != rank_of(mean.input(0))) {
    return std::nullopt;
  }
  return axes->front();
}

/// A norm over the axes from `axis` on, with a scale of ones for a later rewrite to replace.
Variable* unscaled_norm(Builder& add, std::string_view op_type, Variable* x, int64_t axis,
                        double epsilon) {
  const auto shape = ir::to_shape(Dims(shape_of(x).begin() + axis, shape_of(x).end()));
  // The operators compute in float32 by default, and store epsilon as a float32.
  if (!shape || x->fact.type == DataType::Float64) return nullptr;
  const Tensor ones = Tensor::from(*shape, std::vector<float>(element_count(*shape), 1));
  return add(op_type, {x, add.constant(converted(ones, x->fact.type))},
             {{"axis", axis}, {"epsilon", static_cast<float>(epsilon)}});
}

bool is_all_ones(const Variable& variable) {
  if (!variable.fact.constant) return false;
  const Tensor values = converted(variable.fact.constant->tensor(), DataType::Float64);
  const auto* first = values.data<double>();
  return std::all_of(first, first + values.size(), [](double value) { return value == 1; });
}

/// `operand` under the shape of the norm's scale, if it is that but for leading ones.
Variable* as_norm_parameter(const Node& norm, Variable* operand, Builder& add) {
  const ir::ConstantPtr& constant = operand->fact.constant;
  const auto shape = ir::to_shape(shape_of(norm.input(1)));
  if (rank_of(norm.input(1)) < 0 || !shape || operand->fact.type != norm.input(1)->fact.type ||
      rank_of(operand) > rank_of(norm.input(0)) || constant->shape().size() < shape->size() ||
      constant->size() != element_count(*shape) ||
      !std::equal(shape->begin(), shape->end(), constant->shape().end() - shape->size())) {
    return nullptr;
  }
  return constant->shape() == *shape ? operand : add.constant(constant->tensor().reshaped(*shape));
}

void add_norms(Rewriter& rewriter) {
  const Pattern x = floating();
  const Pattern epsilon = Pattern::scalar();
  const auto mean_of = [](const Pattern& v) { return Pattern::op_starting("ReduceMean", {v}); };
  const auto normalized = [&](const Pattern& v, const Pattern& mean_square) {
    const Pattern deviation = unary("Sqrt", mean_square + epsilon);
    return v / deviation | v * (unary("Reciprocal", deviation) | 1.0 / deviation |
                                power(mean_square + epsilon, -0.5));
  };

  // Some exporters subtract the mean twice, so the two differences are separate patterns.
  const Pattern mean = mean_of(x);
  const Pattern variance = mean_of(square(x - mean));
  rewriter.add(normalized(x - mean, variance), [=](const Match& m, Builder& add) -> Variable* {
    const auto axis = trailing_mean_axis(m.node(mean));
    if (!axis || axis != trailing_mean_axis(m.node(variance))) return nullptr;
    return unscaled_norm(add, "LayerNormalization", m[x], *axis, m.number(epsilon));
  });

  const Pattern mean_square = mean_of(square(x));
  rewriter.add(normalized(x, mean_square), [=](const Match& m, Builder& add) -> Variable* {
    const auto axis = trailing_mean_axis(m.node(mean_square));
    if (!axis) return nullptr;
    return unscaled_norm(add, "RMSNormalization", m[x], *axis, m.number(epsilon));
  });

  const Pattern c = Pattern::constant();
  const Pattern ones = Pattern().where(is_all_ones);
  const Pattern unscaled =
      Pattern::op("LayerNormalization", {x, ones}) | Pattern::op("RMSNormalization", {x, ones});
  rewriter.add(unscaled * c, [=](const Match& m, Builder& add) -> Variable* {
    Variable* scale = as_norm_parameter(m.node(unscaled), m[c], add);
    return scale == nullptr ? nullptr : copy_with(add, m.node(unscaled), {m[x], scale})[0];
  });

  const Pattern scale;
  const Pattern unshifted = Pattern::op("LayerNormalization", {x, scale});
  rewriter.add(unshifted + c, [=](const Match& m, Builder& add) -> Variable* {
    Variable* shift = as_norm_parameter(m.node(unshifted), m[c], add);
    return shift == nullptr ? nullptr
                            : copy_with(add, m.node(unshifted), {m[x], m[scale], shift})[0];
  });
}

/// GroupNormalization as PyTorch exports it: an InstanceNormalization of the groups.
void add_group_norm(Rewriter& rewriter) {
  const Pattern x = floating();
  const Pattern groups = Pattern::op_starting("Reshape", {x});
  const Pattern norm = Pattern::op("InstanceNormalization", {groups, Pattern(), Pattern()});
  rewriter.add(
      Pattern::op_starting("Reshape", {norm}), [=](const Match& m, Builder& add) -> Variable* {
        const Dims& image = shape_of(m[x]);
        const Dims& grouped = shape_of(m[groups]);
        if (image.size() < 3 || grouped.size() < 3 || !same_shape(m[x], m.root()) ||
            !same(image[0], grouped[0]) || !image[1].is_constant() || !grouped[1].is_constant() ||
            image[1].is(0) || grouped[1].is(0) || image[1].value() % grouped[1].value() != 0) {
          return nullptr;
        }
        std::vector<int64_t> group_of(image[1].value());
        for (int64_t c = 0; c < std::ssize(group_of); ++c) {
          group_of[c] = c / (image[1].value() / grouped[1].value());
        }
        const Node& node = m.node(norm);
        if (!same(shape_of(node.input(1)), {grouped[1]}) ||
            !same_shape(node.input(1), node.input(2))) {
          return nullptr;
        }
        const auto by_channel = [&](size_t input) {
          return add("Gather", {node.input(input), add.integers(group_of)});
        };
        return add("GroupNormalization", {m[x], by_channel(1), by_channel(2)},
                   {{"num_groups", grouped[1].value()},
                    {"epsilon", node.attributes.real("epsilon", 1e-5F)}});
      });
}

/// Softmax and LogSoftmax as x - max(x), and its exponential over their sum.
void add_softmaxes(Rewriter& rewriter) {
  const Pattern x = floating();
  const Pattern largest = Pattern::op_starting("ReduceMax", {x});
  const Pattern shifted = x - largest;
  const Pattern weight = unary("Exp", shifted);
  const Pattern total = Pattern::op_starting("ReduceSum", {weight});
  const Pattern logarithm = unary("Log", total);
  rewriter.add(weight / total | (shifted - logarithm),
               [=](const Match& m, Builder& add) -> Variable* {
                 const auto axes = reduced_axes(m.node(largest));
                 if (!axes || axes->size() != 1 || axes != reduced_axes(m.node(total)) ||
                     !m.node(largest).attributes.flag("keepdims", true) ||
                     !m.node(total).attributes.flag("keepdims", true)) {
                   return nullptr;
                 }
                 return add(m[logarithm] == nullptr ? "Softmax" : "LogSoftmax", {m[x]},
                            {{"axis", axes->front()}});
               });
}

}  // namespace

void add_recognizers(Rewriter& rewriter) {
  add_activations(rewriter);
  add_norms(rewriter);
  add_group_norm(rewriter);
  add_softmaxes(rewriter);
}

}  // namespace ferrule::passes
