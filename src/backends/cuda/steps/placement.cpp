// Which nodes run on the device, and how their results are stored there.
#include <algorithm>
#include <unordered_map>

#include "backends/cuda/steps/steps.h"
#include "ops/fused/positions.h"

namespace ferrule::cuda {
namespace {

struct DeviceOperator {
  enum Kind : uint8_t { Computes, Moves, Multiplies };

  StepPtr (*bind)(const Binding&, const Gpu&);
  Kind kind = Computes;
};

const DeviceOperator* device_operator(const ir::Node& node) {
  using enum DeviceOperator::Kind;
  using Table = std::unordered_map<std::string, DeviceOperator>;
  static const Table fused{
      {"Conv", {bind_conv, Multiplies}},         {"Linear", {bind_product, Multiplies}},
      {"Attention", {bind_attention}},           {"Elementwise", {bind_elementwise}},
      {"MaxPool", {bind_pool, Moves}},           {"AveragePool", {bind_pool}},
      {"NonMaxSuppression", {bind_suppression}}, {"NonZero", {bind_non_zero}},
  };
  static const Table standard = [] {
    Table table{
        {"MatMul", {bind_product, Multiplies}},
        {"Gemm", {bind_product, Multiplies}},
        {"Transpose", {bind_transpose, Moves}},
        {"Slice", {bind_slice, Moves}},
        {"Expand", {bind_expand, Moves}},
        {"Tile", {bind_tile, Moves}},
        {"Concat", {bind_parts, Moves}},
        {"Split", {bind_parts, Moves}},
        {"Gather", {bind_gather, Moves}},
        {"GatherND", {bind_gather, Moves}},
        {"GatherElements", {bind_gather_elements, Moves}},
        {"ArgMax", {bind_arg_extreme}},
        {"ArgMin", {bind_arg_extreme}},
        {"TopK", {bind_top_k}},
        {"Pad", {bind_pad}},
        {"Resize", {bind_resize}},
        {"Upsample", {bind_resize}},
        {"Softmax", {bind_softmax}},
        {"LogSoftmax", {bind_softmax}},
        {"LayerNormalization", {bind_layer_norm}},
        {"RMSNormalization", {bind_layer_norm}},
        {"InstanceNormalization", {bind_group_norm}},
        {"GroupNormalization", {bind_group_norm}},
    };
    for (const char* type : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin",
                             "GlobalAveragePool", "GlobalMaxPool"}) {
      table[type] = {bind_reduction};
    }
    for (const std::string& type : elementwise_types()) table[type] = {bind_elementwise};
    for (const char* type : {"Div", "Mod"}) table[type] = {bind_division};
    return table;
  }();
  static constexpr DeviceOperator kUnravel{bind_unravel};
  if (node.domain == ops::kUnravelDomain) return &kUnravel;
  if (!node.domain.empty() && node.domain != ops::kFusedDomain) return nullptr;
  const Table& table = node.domain.empty() ? standard : fused;
  const auto found = table.find(node.op_type);
  return found == table.end() ? nullptr : &found->second;
}

bool suits_kernels(const ir::Fact& fact, bool may_be_empty) {
  const int64_t count = element_count(fact.sizes());
  return count <= INT32_MAX && (count > 0 || may_be_empty) && is_device_type(fact.type);
}

/// Whether the node has operands that are not constants, and `holds` for them all.
template <class Holds>
bool all_variable_operands(const Binding& binding, const Holds& holds) {
  bool any = false;
  for (size_t i = 0; i < binding.rule.input_count(); ++i) {
    if (!binding.rule.has(i) || binding.residences[i].is_constant) continue;
    if (!holds(binding.residences[i])) return false;
    any = true;
  }
  return any;
}

bool is_stored_narrow(const Binding& binding, const DeviceOperator& op, DataType narrow) {
  if (op.kind == DeviceOperator::Multiplies || binding.node.attributes.has(kNarrowMark))
    return true;
  if (op.kind != DeviceOperator::Moves) return false;
  // It loses nothing, so long as all that it moves is narrow already.
  const size_t moved = binding.node.is("Concat") ? binding.rule.input_count() : 1;
  return std::ranges::all_of(binding.residences.first(moved),
                             [&](const runtime::Residence& each) { return each.type == narrow; });
}

}  // namespace

bool has_device_step(const ir::Node& node) { return device_operator(node) != nullptr; }

bool is_product(const ir::Node& node) {
  return has_device_step(node) && device_operator(node)->kind == DeviceOperator::Multiplies;
}

bool only_moves(const ir::Node& node) {
  return has_device_step(node) && device_operator(node)->kind == DeviceOperator::Moves;
}

StepPtr bind_on_device(const Binding& binding, const Gpu& gpu) {
  const DeviceOperator* op = device_operator(binding.node);
  const ops::Inference& rule = binding.rule;
  if (op == nullptr || !rule.has(0)) return nullptr;
  for (size_t i = 0; i < rule.input_count(); ++i) {
    // After the first, an empty operand is a Concat's, or stands for one that is left out.
    const bool may_be_empty = binding.node.is("Concat") || (i > 0 && binding.node.is("Resize")) ||
                              (i > 1 && op->bind == bind_suppression);
    if (rule.has(i) && !suits_kernels(rule.fact(i), may_be_empty)) return nullptr;
  }
  for (size_t i = 0; i < rule.output_count(); ++i) {
    if (rule.wants(i) && !suits_kernels(rule.output(i), false)) return nullptr;
  }
  // Light work on the CPU's results stays there: at worst its own result is uploaded instead.
  const bool is_heavy =
      op->kind == DeviceOperator::Multiplies || binding.node.is("Attention", ops::kFusedDomain);
  if (!is_heavy && all_variable_operands(binding, std::mem_fn(&runtime::Residence::is_from_host))) {
    return nullptr;
  }
  StepPtr step = op->bind(binding, gpu);
  const DataType narrow = float_type(precision_of(binding.node, gpu));
  if (step && is_stored_narrow(binding, *op, narrow)) step->float_type = narrow;
  return step;
}

}  // namespace ferrule::cuda
