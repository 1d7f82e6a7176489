#include "backends/gpu/placement.h"

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <variant>

#include "backends/gpu/backend.h"
#include "backends/gpu/copies.h"
#include "backends/gpu/shapes.h"
#include "ops/fused/fused.h"
#include "ops/fused/positions.h"

namespace ferrule::gpu {
namespace {

struct DeviceOperator {
  enum Kind : uint8_t {
    Computes,
    Moves,
    Multiplies,  ///< A GEMM or a convolution, whose operands and result a lower precision rounds.
    Heavy,       ///< Any other that is worth an upload of its operands.
  };

  /// The family for which the back end is asked, or a function of this layer.
  std::variant<Family, StepPtr (*)(const Binding&)> bind;
  Kind kind = Computes;
};

const DeviceOperator* device_operator(const ir::Node& node) {
  using enum DeviceOperator::Kind;
  using Table = std::unordered_map<std::string, DeviceOperator>;
  static const Table fused{
      {"Conv", {Family::Conv, Multiplies}},
      {"Linear", {Family::MatMul, Multiplies}},
      {"Attention", {Family::Attention, Heavy}},
      {"Elementwise", {Family::Elementwise}},
      {"MaxPool", {Family::Pool, Moves}},
      {"AveragePool", {Family::Pool}},
      {"NonMaxSuppression", {Family::NonMaxSuppression}},
      {"NonZero", {Family::NonZero}},
  };
  static const Table standard = [] {
    Table table{
        {"MatMul", {Family::MatMul, Multiplies}},
        {"Gemm", {Family::MatMul, Multiplies}},
        {"ConvTranspose", {Family::ConvTranspose, Heavy}},
        {"Transpose", {bind_transpose, Moves}},
        {"Slice", {bind_slice, Moves}},
        {"Expand", {bind_expand, Moves}},
        {"Tile", {bind_tile, Moves}},
        {"Concat", {Family::ConcatOrSplit, Moves}},
        {"Split", {Family::ConcatOrSplit, Moves}},
        {"Gather", {Family::Gather, Moves}},
        {"GatherND", {Family::Gather, Moves}},
        {"GatherElements", {Family::GatherElements, Moves}},
        {"ArgMax", {Family::ArgExtreme}},
        {"ArgMin", {Family::ArgExtreme}},
        {"TopK", {Family::TopK}},
        {"Pad", {bind_pad}},
        {"Resize", {Family::Resize}},
        {"Upsample", {Family::Resize}},
        {"Softmax", {Family::Softmax}},
        {"LogSoftmax", {Family::Softmax}},
        {"LayerNormalization", {Family::Norm}},
        {"RMSNormalization", {Family::Norm}},
        {"InstanceNormalization", {Family::Norm}},
        {"GroupNormalization", {Family::Norm}},
    };
    for (const char* type : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin",
                             "GlobalAveragePool", "GlobalMaxPool"}) {
      table[type] = {Family::Reduction};
    }
    for (const std::string& type : elementwise_types()) table[type] = {Family::Elementwise};
    for (const char* type : {"Div", "Mod"}) table[type] = {Family::Division};
    return table;
  }();
  static constexpr DeviceOperator kUnravel{Family::Unravel};
  static constexpr DeviceOperator kMatMulNBits{Family::MatMulNBits, Heavy};
  if (node.domain == ops::kUnravelDomain) return &kUnravel;
  if (node.is("MatMulNBits", ops::kMicrosoftDomain)) return &kMatMulNBits;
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

bool is_stored_in_16_bits(const Binding& binding, const DeviceOperator& op, DataType half_type) {
  if (op.kind == DeviceOperator::Multiplies || binding.node.attributes.has(kHalfStorageMark))
    return true;
  if (op.kind != DeviceOperator::Moves) return false;
  // A move loses nothing in 16 bits, provided that all the operands it moves are in 16 bits
  // already.
  const size_t moved = binding.node.is("Concat") ? binding.rule.input_count() : 1;
  return std::ranges::all_of(binding.residences.first(moved), [&](const runtime::Residence& each) {
    return each.type == half_type;
  });
}

}  // namespace

bool has_device_step(const ir::Node& node) { return device_operator(node) != nullptr; }

bool is_gemm(const ir::Node& node) {
  return has_device_step(node) && device_operator(node)->kind == DeviceOperator::Multiplies;
}

bool only_moves(const ir::Node& node) {
  return has_device_step(node) && device_operator(node)->kind == DeviceOperator::Moves;
}

StepPtr bind_on_device(const Binding& binding, const Backend& backend) {
  const DeviceOperator* op = device_operator(binding.node);
  const ops::Inference& rule = binding.rule;
  if (op == nullptr || !rule.has(0)) return nullptr;
  for (size_t i = 0; i < rule.input_count(); ++i) {
    // Concat may have empty operands. In Resize and NonMaxSuppression, an empty operand stands for
    // one that is omitted.
    const bool may_be_empty = binding.node.is("Concat") || (i > 0 && binding.node.is("Resize")) ||
                              (i > 1 && binding.node.is("NonMaxSuppression", ops::kFusedDomain));
    if (rule.has(i) && !suits_kernels(rule.fact(i), may_be_empty)) return nullptr;
  }
  for (size_t i = 0; i < rule.output_count(); ++i) {
    if (rule.wants(i) && !suits_kernels(rule.output(i), false)) return nullptr;
  }
  // Light work on the CPU's results stays on the CPU. At worst, its result is uploaded instead of
  // its operands.
  const bool is_heavy = op->kind == DeviceOperator::Multiplies || op->kind == DeviceOperator::Heavy;
  if (!is_heavy && all_variable_operands(binding, std::mem_fn(&runtime::Residence::is_from_host))) {
    return nullptr;
  }
  const Family* family = std::get_if<Family>(&op->bind);
  StepPtr step =
      family != nullptr ? backend.bind_step(*family, binding) : std::get<1>(op->bind)(binding);
  const DataType half_type = float_type(backend.precision_of(binding.node));
  if (step && is_stored_in_16_bits(binding, *op, half_type)) step->float_type = half_type;
  return step;
}

}  // namespace ferrule::gpu
