#include "backends/cpu/layer_gemm.h"
#include "backends/cpu/steps/packed.h"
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
        activation_(ops::read_activation(node.attributes)) {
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
    LayerGemm gemm(kernels, is_paired_, RowLayout::matrix(rows, depth_), {0}, depth_, columns_,
                   binding.threads);
    const StepTraits traits{is_paired_ ? "paired_gemm" : "gemm", 0, 1U << ops::kResidualInput,
                            gemm.thread_bytes() * binding.threads};
    return make_step(traits, [this, gemm = std::move(gemm)](const Launch& launch) {
      const GemmOperands operands{launch.input(0),
                                  launch.input(1),
                                  launch.output(),
                                  columns_,
                                  launch.input(ops::kBiasInput),
                                  launch.input(ops::kResidualInput),
                                  activation_};
      gemm.run(1, [&](int64_t) { return operands; }, launch.team, launch.cache_blocks);
    });
  }

 private:
  int64_t depth_;
  int64_t columns_;
  bool is_paired_;
  Activation activation_;
};

const ops::Registration kLinearOperator{
    {"Linear", ops::make<PackedLinear>, ops::kNoTraits, kCpuDomain}};

}  // namespace
}  // namespace ferrule::cpu
