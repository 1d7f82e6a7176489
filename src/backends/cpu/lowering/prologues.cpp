// Fuses into a layer the step that only prepares its input.
#include "backends/cpu/lowering/rewrites.h"
#include "backends/cpu/steps/conv.h"
#include "backends/cpu/steps/prologue.h"
#include "backends/cpu/steps/stem_rows.h"
#include "graph/constant.h"
#include "ops/fused/activation.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {
namespace {

/// The standard node that makes `x`, if `x` is float32 and has one reader.
const Node* private_source(const Variable* x) {
  const Node* node = x == nullptr ? nullptr : x->producer();
  return node != nullptr && node->domain.empty() && x->fact.type == DataType::Float32 &&
                 passes::sole_reader(x) != nullptr
             ? node
             : nullptr;
}

/// Whether `x` is a constant with an element for each column of `rows`, and broadcasts as that.
bool is_per_column(const Variable* x, const Variable* rows) {
  return x != nullptr && x->fact.constant && x->fact.type == DataType::Float32 && rank_of(x) > 0 &&
         rank_of(x) <= rank_of(rows) && shape_of(rows).back().is(x->fact.constant->size()) &&
         shape_of(x).back().is(x->fact.constant->size());
}

struct FoundPrologue {
  Variable* x;
  Variable* scale = nullptr;
  Variable* shift = nullptr;
  ir::Attributes attributes;
};

std::optional<FoundPrologue> norm_before(const Variable* y) {
  const Node* norm = private_source(y);
  if (norm == nullptr || !(norm->is("LayerNormalization") || norm->is("RMSNormalization")) ||
      norm->output(1) != nullptr || norm->output(2) != nullptr) {
    return std::nullopt;
  }
  FoundPrologue found{norm->input(0), norm->input(1), norm->input(2)};
  const int64_t axis = norm->attributes.integer("axis", -1);
  if ((axis != -1 && axis != rank_of(found.x) - 1) || found.x->fact.type != DataType::Float32 ||
      !is_per_column(found.scale, found.x) ||
      (found.shift != nullptr && !is_per_column(found.shift, found.x)) ||
      found.scale->fact.constant->size() > PairedLayout::kMostDepth) {
    return std::nullopt;
  }
  const std::string prefix = kPrologue;
  found.attributes.set(prefix + "norm",
                       std::string(norm->is("RMSNormalization") ? "rms" : "layer"));
  found.attributes.set(prefix + "epsilon", norm->attributes.real("epsilon", 1e-5F));
  return found;
}

/// A batch norm and an activation, as in DenseNet and pre-activation ResNets.
std::optional<FoundPrologue> batch_norm_before(Variable* y) {
  FoundPrologue found{y};
  if (const Node* last = private_source(y)) {
    const auto activation = ops::activation_of(*last, [&](size_t input) -> std::optional<float> {
      return ir::scalar_of(last->input(input));
    });
    if (activation && passes::same_shape(last->input(0), y)) {
      found = {last->input(0), nullptr, nullptr,
               ops::activation_attributes(*activation, kPrologue)};
    }
  }
  const auto take = [&](std::string_view type) -> Variable* {
    const Node* node = private_source(found.x);
    if (node == nullptr || !node->is(type) || node->opset < 7) return nullptr;
    for (size_t side = 0; side < 2; ++side) {
      if (!is_per_column(node->input(side), node->input(1 - side))) continue;
      found.x = node->input(1 - side);
      return node->input(side);
    }
    return nullptr;
  };
  found.shift = take("Add");
  found.scale = take("Mul");
  return found.scale == nullptr ? std::nullopt : std::optional(found);
}

Variables absorb_prologue(Node& node, Builder& add) {
  if (node.domain != kCpuDomain || !node.attributes.flag(kPaired) ||
      node.inputs().size() > kGateInput ||
      (node.op_type == "Conv" && !ConvShape::of_packed(node.attributes).is_pointwise())) {
    return {};
  }
  std::optional<FoundPrologue> found = norm_before(node.input(0));
  if (!found) found = batch_norm_before(node.input(0));
  if (!found) return {};
  Variables inputs = passes::inputs_of(node);
  inputs.resize(kPrologueShiftInput + 1);
  inputs[0] = found->x;
  inputs[kPrologueScaleInput] = found->scale;
  inputs[kPrologueShiftInput] = found->shift;
  return passes::copy_with(add, node, inputs, found->attributes);
}

Variables read_planes(Node& node, Builder& add, const Kernels& kernels) {
  const Node* transpose = private_source(node.input(0));
  if (node.domain != kCpuDomain || transpose == nullptr || !transpose->is("Transpose") ||
      passes::permutation_of(*transpose) != std::vector<int64_t>{0, 2, 3, 1} ||
      algorithm_of(node.attributes) != ConvAlgorithm::Direct ||
      node.input(ops::kResidualInput) != nullptr || node.input(kGateInput) != nullptr ||
      !suits_stem(ConvShape::of_packed(node.attributes), kernels)) {
    return {};
  }
  // A short row would not fill the kernel's tile. A kernel of one column suggests such rows.
  const ir::Dim width = shape_of(node.output())[2];
  if (width.is_constant() ? width.value() < 16 : node.attributes.integers("kernel_shape")[1] == 1)
    return {};
  return {add("ferrule.cpu::Stem",
              {transpose->input(0), node.input(1), node.input(ops::kBiasInput)}, node.attributes)};
}

}  // namespace

void add_stems(Rewriter& rewriter, const Kernels& kernels) {
  rewriter.add_for(
      {"Conv"}, [&kernels](Node& node, Builder& add) { return read_planes(node, add, kernels); });
}

void add_prologues(Rewriter& rewriter) { rewriter.add_for({"Conv", "Linear"}, absorb_prologue); }

}  // namespace ferrule::cpu
