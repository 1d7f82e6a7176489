#include "backends/cpu/layer_gemm.h"
#include "backends/cpu/steps/packed.h"
#include "backends/cpu/steps/prologue.h"
#include "ops/fused/activation.h"
#include "ops/fused/fused.h"
#include "ops/math/matmul.h"

namespace ferrule::cpu {
namespace {

/// ferrule::Linear with packed weights, whose size is in the attributes "depth" and "columns".
class PackedLinear final : public CpuOperator {
 public:
  explicit PackedLinear(const ir::Node& node)
      : depth_(node.attributes.integer("depth")),
        columns_(node.attributes.integer("columns")),
        is_paired_(node.attributes.flag(kPaired)),
        activation_(ops::read_activation(node.attributes)),
        prologue_(node, is_paired_, depth_) {
    require(depth_ > 0 && columns_ > 0, "its weights are empty");
  }

  void infer(ops::Inference& rule) const override {
    rule.set_type(0, DataType::Float32);
    rule.set_shape(0, ops::matmul_shape(rule.shape(0), {depth_, columns_}));
    check_epilogue(rule, columns_);
  }

  double flops(ops::Inference& rule) const override { return ops::matmul_flops(rule, depth_); }

  StepPtr bind(const Binding& binding, const Kernels& kernels) const override {
    check_packed_size(binding, packed_size(kernels, is_paired_, depth_, columns_));
    const int64_t rows = element_count(binding.output_shape()) / columns_;
    prologue_.check(binding);
    const int64_t step = std::max(columns_, binding.output_pitch());
    LayerGemm gemm(kernels, is_paired_,
                   RowLayout::matrix(rows, std::max(depth_, binding.input_pitch(0))), {0}, depth_,
                   columns_, binding.threads);
    const StepTraits traits{
        is_paired_ ? "paired_gemm" : "gemm", 0,
        1U << ops::kResidualInput,           gemm.thread_bytes() * binding.threads,
        prologue_.takes_pitch() ? 1U : 0,    !binding.rule.has(ops::kResidualInput)};
    return make_step(traits, [this, step, gemm = std::move(gemm)](const Launch& launch) {
      const GemmOperands operands{launch.input(0),
                                  launch.input(1),
                                  launch.output(),
                                  step,
                                  launch.input(ops::kBiasInput),
                                  launch.input(ops::kResidualInput),
                                  activation_,
                                  nullptr,
                                  prologue_.of(launch)};
      gemm.run(1, [&](int64_t) { return operands; }, launch.team, launch.cache_blocks);
    });
  }

 private:
  int64_t depth_;
  int64_t columns_;
  bool is_paired_;
  Activation activation_;
  LayerPrologue prologue_;
};

const ops::Registration kLinearOperator{
    {"Linear", ops::make<PackedLinear>, ops::kNoTraits, kCpuDomain}};

}  // namespace
}  // namespace ferrule::cpu
