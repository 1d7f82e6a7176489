// Linear on packed weights, and MatMul and Gemm on operands that are not constant.
#include "ops/math/matmul.h"
#include "backends/cpu/layer_gemm.h"
#include "backends/cpu/machine.h"
#include "backends/cpu/steps/batches.h"
#include "backends/cpu/steps/packed.h"
#include "ops/fused/activation.h"
#include "ops/fused/fused.h"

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

/// A batch of MatMuls, after broadcasting.
struct BatchedMatMul {
  int64_t rows;
  MatrixView b;
  Shape batch;
  Ints a_strides;  ///< In matrices.
  Ints b_strides;
};

BatchedMatMul describe_matmul(const Binding& binding) {
  const Shape a = binding.input_shape(0);
  const Shape b = binding.input_shape(1);
  const int64_t depth = a.back();
  const bool transposed = binding.node.attributes.is_nonzero("transB");
  const int64_t columns = b.size() == 1 ? 1 : transposed ? b[0] : b.back();
  const MatrixView view{nullptr, depth, columns, transposed ? 1 : columns, transposed ? depth : 1};
  // With one B for all, the batch is just more rows.
  if (element_count(leading(b, 2)) == 1) return {element_count(leading(a, 1)), view};
  const Shape batch = leading(binding.output_shape(), a.size() == 1 ? 1 : 2);
  return {a.size() == 1 ? 1 : a[a.size() - 2], view, batch, broadcast_strides(leading(a, 2), batch),
          broadcast_strides(leading(b, 2), batch)};
}

/// GEMV: MatMuls of one row each. A B of one column is read as a contiguous column.
StepPtr bind_single_rows(const BatchedMatMul& matmul, const Kernels& kernels) {
  constexpr int64_t kChunk = 256;
  const int64_t depth = matmul.b.depth;
  const int64_t columns = matmul.b.columns;
  const int64_t chunks = ceil_div(columns, kChunk);
  const int64_t tasks = element_count(matmul.batch) * chunks;
  const int64_t grain = 2 * kElementsPerTask / (depth * std::min(columns, kChunk));
  return make_step({"gemm_row"}, [=, &kernels](const Launch& launch) {
    launch.team.for_ranges(tasks, grain, [&](int64_t first, int64_t last, int) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t index = task / chunks;
        const int64_t column = task % chunks * kChunk;
        MatrixView b = matmul.b;
        if (columns == 1) b.column_step = 0;
        b.data =
            launch.input(1) + batch_offset(index, matmul.batch, matmul.b_strides) * depth * columns;
        multiply_row(
            kernels, launch.input(0) + batch_offset(index, matmul.batch, matmul.a_strides) * depth,
            b, column, std::min(column + kChunk, columns), launch.output() + index * columns);
      }
    });
  });
}

}  // namespace

StepPtr bind_matmul(const Binding& binding, const Kernels& kernels) {
  const ir::Attributes& attributes = binding.node.attributes;
  if (binding.node.is("Gemm") && (binding.rule.has(2) || attributes.is_nonzero("transA") ||
                                  attributes.real("alpha", 1) != 1)) {
    return nullptr;
  }
  const BatchedMatMul matmul = describe_matmul(binding);
  const int64_t depth = matmul.b.depth;
  const int64_t columns = matmul.b.columns;
  if (depth == 0) return nullptr;
  if (matmul.rows == 1) return bind_single_rows(matmul, kernels);

  // Each thread takes whole matrices if there are enough. Otherwise all threads share each matrix.
  const int64_t count = element_count(matmul.batch);
  const bool whole = count >= 4 * binding.threads || count % binding.threads == 0;
  const uint64_t packed_bytes = float_bytes(packed_size(*kernels.gemm, depth, columns));
  const Gemm gemm(*kernels.gemm, RowLayout::matrix(matmul.rows, depth), {0}, depth, columns,
                  whole ? 1 : binding.threads);
  const uint64_t scratch = packed_bytes * (whole ? binding.threads : 1);
  return make_step({"gemm", scratch}, [=, &kernels](const Launch& launch) {
    const auto multiply = [&](int64_t index, float* packed, Team& team) {
      MatrixView b = matmul.b;
      b.data =
          launch.input(1) + batch_offset(index, matmul.batch, matmul.b_strides) * depth * columns;
      pack_matrix(*kernels.gemm, b, packed, team);
      const GemmOperands operands{
          launch.input(0) +
              batch_offset(index, matmul.batch, matmul.a_strides) * matmul.rows * depth,
          packed, launch.output() + index * matmul.rows * columns, columns};
      team.for_each(gemm.task_count(), [&](int64_t task, int) { gemm.run_task(operands, task); });
    };
    if (whole) {
      launch.team.for_each(count, [&](int64_t index, int thread) {
        Team alone;
        multiply(index, scratch_floats(launch, thread * packed_bytes), alone);
      });
    } else {
      for (int64_t index = 0; index < count; ++index)
        multiply(index, scratch_floats(launch), launch.team);
    }
  });
}

}  // namespace ferrule::cpu
