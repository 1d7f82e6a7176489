#include "backends/cpu/backend.h"

#include <unordered_map>

#include "backends/cpu/lowering/lowering.h"
#include "backends/cpu/machine.h"
#include "backends/cpu/steps/steps.h"
#include "backends/registry.h"
#include "ops/fused/elementwise.h"

namespace ferrule::cpu {
namespace {

using Binder = StepPtr (*)(const Binding&, const Kernels&);

/// The fast step for each standard operator that has one.
const std::unordered_map<std::string, Binder>& binders() {
  static const auto table = [] {
    std::unordered_map<std::string, Binder> binders{
        {"Softmax", bind_softmax},
        {"LogSoftmax", bind_softmax},
        {"LayerNormalization", bind_normalization},
        {"RMSNormalization", bind_normalization},
        {"ReduceMean", bind_reduction},
        {"ReduceSum", bind_reduction},
        {"GlobalAveragePool", bind_reduction},
        {"ReduceMax", bind_reduction},
        {"GlobalMaxPool", bind_reduction},
        {"Slice", bind_slice},
        {"Expand", bind_expand},
        {"Tile", bind_tile},
        {"TopK", bind_top_k},
        {"GridSample", bind_sampling},
        {"RoiAlign", bind_sampling},
        {"Gather", bind_gather},
        {"GatherElements", bind_gather_elements},
        {"Pad", bind_pad},
        {"Resize", bind_resize},
        {"Upsample", bind_resize},
        {"Transpose", bind_transpose},
        {"Concat", bind_concat},
        {"Split", bind_split},
        {"MatMul", bind_matmul},
        {"Gemm", bind_matmul},
    };
    for (const std::string& type : ops::elementwise_types()) binders[type] = bind_elementwise;
    return binders;
  }();
  return table;
}

class CpuBackend final : public runtime::Backend {
 public:
  CpuBackend(const Kernels& kernels, DataType half_type)
      : kernels_(kernels), half_type_(half_type) {}

  std::string target() const override {
    const bool adds_vnni = kernels_.lanes == 16 && kernels_.low_precision.has(Operands::U8S8);
    return fmt::format("cpu {}{}{}", kernels_.name, adds_vnni ? " vnni" : "",
                       kernels_.low_precision.has(Operands::BFloat16) ? " bf16" : "");
  }

  void lower(ir::Graph& graph, Team& team, const runtime::LowerOptions& options) const override {
    lower_graph(graph, kernels_, half_type_, team, options);
  }

  StepPtr bind(const Binding& binding) const override {
    const ir::Node& node = binding.node;
    if (node.domain == kCpuDomain) {
      return dynamic_cast<const CpuOperator&>(binding.op).bind(binding, kernels_);
    }
    if (node.is("AppendToCache", ops::kFusedDomain)) return bind_append_to_cache(binding, kernels_);
    if (node.is("GroupedAttention", ops::kFusedDomain))
      return bind_grouped_attention(binding, kernels_);
    if (node.is("Forest", ops::kFusedDomain)) return bind_forest(binding, kernels_);
    if (node.is("DynamicQuantizeLinear")) return bind_dynamic_quantize(binding, kernels_);
    if (!binding.rule.has(0) || !binding.rule.wants(0)) return nullptr;
    const DataType from = binding.rule.fact(0).type;
    const DataType to = binding.rule.output(0).type;
    if (node.is("Cast") && from == DataType::UInt8) return bind_uint8_cast(binding, kernels_);
    if (node.is("Cast")) return bind_float16_cast(binding, kernels_);
    if (node.is("QuantizeLinear")) return bind_float16_quantize(binding, kernels_);
    if (node.is("Where") && to == DataType::Float32) return bind_where(binding);
    if (node.is("ArgMax") && from == DataType::Float32) return bind_arg_max(binding, kernels_);
    if (node.is("MatMul") && to == DataType::Float64) return bind_float64_matmul(binding, kernels_);
    if (from != DataType::Float32 || to != DataType::Float32) return nullptr;
    if (node.is("Attention", ops::kFusedDomain)) return bind_attention(binding, kernels_);
    if (node.is("Elementwise", ops::kFusedDomain)) return bind_elementwise(binding, kernels_);
    if (node.is("CDist", ops::kMicrosoftDomain)) return bind_distances(binding, kernels_);
    if (node.is("MoE", ops::kMicrosoftDomain) || node.is("QMoE", ops::kMicrosoftDomain)) {
      return bind_experts(binding, kernels_);
    }
    const auto found = binders().find(node.op_type);
    if (!node.domain.empty() || found == binders().end()) return nullptr;
    // A normalization of an empty tensor may still have statistics to output.
    if (!node.is("Split") && element_count(binding.output_shape()) == 0) return nullptr;
    return found->second(binding, kernels_);
  }

 private:
  const Kernels& kernels_;
  DataType half_type_;
};

const backends::Registration kCpuBackend{{
    .name = "cpu",
    .precisions = {Precision::Fp32, Precision::Fp16, Precision::Bf16, Precision::Int8},
    // An int8 graph arrives already quantized, so the back end needs no setting for it.
    .open =
        [](const backends::Request& request) {
          return make_backend({}, float_type(request.precision));
        },
    .missing_instructions = [](Precision precision) -> std::string_view {
      return precision == Precision::Bf16 && !has_bf16() ? "AVX-512 BF16" : "";
    },
}};

}  // namespace

std::vector<std::string> available_instruction_sets() {
  std::vector<std::string> names;
  for (const Kernels* kernels : available_kernels()) names.emplace_back(kernels->name);
  return names;
}

std::shared_ptr<const runtime::Backend> make_backend(std::string_view cap, DataType half_type) {
  if (half_type == DataType::BFloat16 && !has_bf16(cap)) half_type = DataType::Float32;
  return std::make_shared<CpuBackend>(choose_kernels(cap), half_type);
}

bool has_bf16(std::string_view cap) {
  return choose_kernels(cap).low_precision.has(Operands::BFloat16);
}

}  // namespace ferrule::cpu
