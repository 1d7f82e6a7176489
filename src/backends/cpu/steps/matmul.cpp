// MatMul and Gemm on operands that are not constant.
#include "ops/math/matmul.h"

#include "backends/cpu/gemm.h"
#include "backends/cpu/machine.h"
#include "backends/cpu/steps/batches.h"
#include "backends/cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

/// A batch of MatMuls, after broadcasting.
struct BatchedMatMul {
  int64_t rows;
  MatrixView b;
  Shape batch;
  Ints a_strides;  ///< In matrices.
  Ints b_strides;
};

/// With `transposed`, B's last two axes are read the other way round.
BatchedMatMul describe_matmul(const Binding& binding, bool transposed) {
  const Shape a = binding.input_shape(0);
  const Shape b = binding.input_shape(1);
  const int64_t depth = a.back();
  const int64_t columns = b.size() == 1 ? 1 : b[b.size() - (transposed ? 2 : 1)];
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

StepPtr bind_batches(const Binding& binding, const BatchedMatMul& matmul, const Kernels& kernels) {
  const int64_t depth = matmul.b.depth;
  const int64_t columns = matmul.b.columns;
  if (depth == 0) {
    return make_step({"gemm"},
                     [count = element_count(binding.output_shape())](const Launch& launch) {
                       std::fill_n(launch.output(), count, 0.0F);
                     });
  }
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

/// MatMul with the last two axes of B exchanged, which packing does for nothing.
class TransposedMatMul final : public CpuOperator {
 public:
  void infer(ops::Inference& rule) const override {
    require(rule.common_type() == DataType::Float32, "its inputs must be float32");
    rule.set_type(0, DataType::Float32);
    rule.set_shape(0, ops::matmul_shape(rule.shape(0), ops::swapped(rule.shape(1), true)));
  }

  double flops(ops::Inference& rule) const override {
    return ops::matmul_flops(rule, rule.shape(0).back());
  }

  StepPtr bind(const Binding& binding, const Kernels& kernels) const override {
    if (element_count(binding.output_shape()) == 0)
      return make_step({"gemm"}, [](const Launch&) {});
    return bind_batches(binding, describe_matmul(binding, true), kernels);
  }
};

const ops::Registration kTransposedMatMulOperator{
    {"TransposedMatMul", ops::make<TransposedMatMul>, ops::kNoTraits, kCpuDomain}};

}  // namespace

StepPtr bind_matmul(const Binding& binding, const Kernels& kernels) {
  const ir::Attributes& attributes = binding.node.attributes;
  if (binding.node.is("Gemm") && (binding.rule.has(2) || attributes.is_nonzero("transA") ||
                                  attributes.real("alpha", 1) != 1)) {
    return nullptr;
  }
  return bind_batches(binding, describe_matmul(binding, attributes.is_nonzero("transB")), kernels);
}

StepPtr bind_float64_matmul(const Binding& binding, const Kernels& kernels) {
  if (kernels.gemm_float64 == nullptr || element_count(binding.output_shape()) == 0) return nullptr;
  const BatchedMatMul matmul = describe_matmul(binding, false);
  const int64_t depth = matmul.b.depth;
  const int64_t columns = matmul.b.columns;
  // A few rows would only repeat themselves to fill the kernel's tile.
  if (depth == 0 || matmul.rows < 3) return nullptr;
  constexpr int64_t kRows = 48;
  constexpr int64_t kColumns = 128;
  const int64_t down = ceil_div(matmul.rows, kRows);
  const int64_t across = ceil_div(columns, kColumns);
  const int64_t grain =
      4 * kElementsPerTask / (std::min(matmul.rows, kRows) * std::min(columns, kColumns) * depth);
  return make_step({"gemm_float64"}, [=, &kernels](const Launch& launch) {
    const int64_t tasks = element_count(matmul.batch) * down * across;
    launch.team.for_ranges(tasks, grain, [&](int64_t task, int64_t last, int) {
      for (; task < last; ++task) {
        const int64_t index = task / down / across;
        const int64_t row = task % down * kRows;
        const int64_t column = task / down % across * kColumns;
        const int64_t a = batch_offset(index, matmul.batch, matmul.a_strides);
        const int64_t b = batch_offset(index, matmul.batch, matmul.b_strides);
        kernels.gemm_float64(
            launch.input<double>(0) + (a * matmul.rows + row) * depth,
            launch.input<double>(1) + b * depth * columns + column,
            launch.output<double>() + (index * matmul.rows + row) * columns + column,
            std::min(matmul.rows - row, int64_t{kRows}), depth,
            std::min(columns - column, int64_t{kColumns}), columns);
      }
    });
  });
}

}  // namespace ferrule::cpu
