// MatMul, Gemm and GroupedMatMul.
#include "ops/math/matmul.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "ops/math/rows.h"
#include "ops/math/types.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

constexpr int64_t kTileColumns = 8;
using DoublePair = double __attribute__((vector_size(16)));

/// Sets `sums` to one row of the result.
template <class T>
void multiply_row(const T* a, const T* b, const GemmSizes& sizes, int64_t row,
                  Accumulator<T>* sums) {
  using Sum = Accumulator<T>;
  const int64_t columns = sizes.columns;
  const int64_t depth = sizes.depth;
  std::fill_n(sums, columns, 0);
  if (depth == 0) return;
  const int64_t a_step = sizes.transposed_a ? sizes.rows : 1;
  a += sizes.transposed_a ? row : row * depth;
  if (sizes.transposed_b) {
    for (int64_t j = 0; j < columns; ++j, b += depth) {
      Sum sum = 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum += static_cast<Sum>(a[k * a_step]) * static_cast<Sum>(b[k]);
      }
      sums[j] = sum;
    }
    return;
  }
  for (int64_t k = 0; k < depth; ++k, b += columns) {
    const auto factor = static_cast<Sum>(a[k * a_step]);
    for (int64_t j = 0; j < columns; ++j) sums[j] += factor * static_cast<Sum>(b[j]);
  }
}

/// Constant folding multiplies whole layers, so a matrix of many rows is computed in tiles that
/// stay in registers. Each sum has the order that multiply_row() gives it.
template <class T>
void multiply_tiles(const T* a, const T* b, const GemmSizes& sizes, DoublePair* strip, T* y) {
  constexpr int64_t kRows = 3;
  constexpr int64_t kPairs = kTileColumns / 2;
  const int64_t depth = sizes.depth;
  for (int64_t column = 0; column < sizes.columns; column += kTileColumns) {
    for (int64_t i = 0; i < depth * kPairs; ++i) {
      const T* pair = b + i / kPairs * sizes.columns + column + i % kPairs * 2;
      strip[i] = DoublePair{pair[0], pair[1]};
    }
    for (int64_t next = 0; next < sizes.rows; next += kRows) {
      const int64_t row = std::min(next, sizes.rows - kRows);
      DoublePair sums[kRows * kPairs] = {};
      for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 12
        for (int64_t i = 0; i < kRows * kPairs; ++i) {
          sums[i] += double{a[(row + i / kPairs) * depth + k]} * strip[k * kPairs + i % kPairs];
        }
      }
#pragma GCC unroll 12
      for (int64_t i = 0; i < kRows * kPairs; ++i) {
        T* pair = y + (row + i / kPairs) * sizes.columns + column + i % kPairs * 2;
        pair[0] = static_cast<T>(sums[i][0]);
        pair[1] = static_cast<T>(sums[i][1]);
      }
    }
  }
}

/// The batch axes, which are all but the last two.
std::span<const int64_t> batch_of(const Shape& shape) {
  return {shape.data(), std::max<size_t>(shape.size(), 2) - 2};
}

class MatMul final : public Operator {
 public:
  void infer(Inference& rule) const override {
    rule.set_type(0, require_family(rule.common_type(), kNumbers));
    rule.set_shape(0, matmul_shape(rule.shape(0), rule.shape(1)));
  }

  void run(Call& call) const override {
    dispatch_number(call.input(0).type(), [&]<class T>() {
      matmul(call, call.read<T>(0), call.input(0).shape(), call.read<T>(1), call.input(1).shape(),
             call.write<T>(0));
    });
  }

  double flops(Inference& rule) const override { return matmul_flops(rule, rule.shape(0).back()); }
};

class Gemm final : public Operator {
 public:
  explicit Gemm(const Node& node)
      : alpha_(node.attributes.real("alpha", 1)),
        beta_(node.attributes.real("beta", 1)),
        transposed_a_(node.attributes.is_nonzero("transA")),
        transposed_b_(node.attributes.is_nonzero("transB")),
        is_of_matrices_(node.opset < 29) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, require_family(rule.common_type(), kNumbers));
    if (is_of_matrices_) {
      rule.set_shape(0, Dims(2));
      rule.shape(0, 2);
    }
    const Dims shape = matmul_shape(swapped(rule.shape(0), transposed_a_),
                                    swapped(rule.shape(1, 2), transposed_b_));
    rule.set_shape(0, shape);
    if (rule.has(2)) require_broadcasts_to(rule.shape(2), shape, "C");
  }

  void run(Call& call) const override {
    const Shape& shape = call.output(0).shape();
    const GemmSizes sizes{shape.size() == 1 ? 1 : shape[shape.size() - 2], shape.back(),
                          call.input(1).shape()[transposed_b_ ? 1 : 0], transposed_a_,
                          transposed_b_};
    const bool has_c = call.has(2) && beta_ != 0;
    const Ints c_strides = broadcast_strides(has_c ? call.input(2).shape() : Shape(), shape);
    dispatch_number(call.input(0).type(), [&]<class T>() {
      const T zero = 0;
      const T* a = call.read<T>(0);
      const T* b = call.read<T>(1);
      const T* c = has_c ? call.read<T>(2) : &zero;
      T* y = call.write<T>(0);
      auto* sums = call.scratch<Accumulator<T>>(sizes.columns);
      Ints index = filled(shape.size() - 1, 0);
      for (int64_t row = 0; row < call.output(0).size() / sizes.columns; ++row) {
        const int64_t i = row % sizes.rows;
        multiply_row(a + (row - i) * sizes.depth, b, sizes, i, sums);
        const T* addends = c + offset_of(index, c_strides);
        for (int64_t j = 0; j < sizes.columns; ++j) {
          *y++ = finish(sums[j], addends[j * c_strides.back()]);
        }
        next_index(index, {shape.data(), index.size()});
      }
    });
  }

  double flops(Inference& rule) const override {
    return matmul_flops(rule, rule.shape(1)[transposed_b_ ? 1 : 0]);
  }

 private:
  template <class T>
  T finish(Accumulator<T> sum, T c) const {
    if constexpr (std::is_floating_point_v<T>) {
      return static_cast<T>(alpha_ * sum + beta_ * c);
    } else if (alpha_ == std::floor(alpha_) && beta_ == std::floor(beta_)) {
      return static_cast<T>(sum * truncated<uint64_t>(alpha_) + c * truncated<uint64_t>(beta_));
    } else {
      return truncated<T>(alpha_ * static_cast<T>(sum) + beta_ * c);
    }
  }

  double alpha_;
  double beta_;
  bool transposed_a_;
  bool transposed_b_;
  bool is_of_matrices_;  ///< From opset 29, A may have any rank.
};

/// Multiplies each row by the matrices that it selects, as a mixture of experts does.
class GroupedMatMul final : public Operator {
 public:
  explicit GroupedMatMul(const Node& node) : transposed_(node.attributes.is_nonzero("transB")) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, require_family(rule.common_type(0, 2), kFloats));
    require_family(rule.type(2), kIntegers);
    const Dims shape = matmul_shape(rule.shape(0, 2), swapped(rule.shape(1, 3), transposed_));
    const Dims& selections = rule.shape(2, 2);
    rule.set_shape(0, {ir::unify(shape[1], selections[0], "the numbers of rows and of selections"),
                       selections[1], shape[2]});
    require(!rule.has(3) || !differs(rule.shape(3), {shape[0], shape[2]}),
            "the bias must have the shape {}", Dims{shape[0], shape[2]});
  }

  void run(Call& call) const override {
    const Shape& shape = call.output(0).shape();
    const GemmSizes sizes{shape[0], shape[2], call.input(0).shape()[1], false, transposed_};
    const int64_t groups = call.input(1).shape()[0];
    const auto* selections = call.read<int64_t>(2);
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const T* a = call.read<T>(0);
      const T* b = call.read<T>(1);
      const T* bias = call.has(3) ? call.read<T>(3) : nullptr;
      T* y = call.write<T>(0);
      auto* sums = call.scratch<double>(sizes.columns);
      for (int64_t i = 0; i < shape[0] * shape[1]; ++i) {
        const int64_t group = selections[i];
        require(group >= 0 && group < groups, "there is no group {} among {}", group, groups);
        multiply_row(a, b + group * sizes.depth * sizes.columns, sizes, i / shape[1], sums);
        for (int64_t j = 0; j < sizes.columns; ++j) {
          *y++ = static_cast<T>(sums[j] + (bias == nullptr ? 0 : bias[group * sizes.columns + j]));
        }
      }
    });
  }

  double flops(Inference& rule) const override { return matmul_flops(rule, rule.shape(0)[1]); }

 private:
  bool transposed_;
};

const Registration kMatMulOperators{
    {"MatMul", make<MatMul>},
    {"Gemm", make<Gemm>},
    {"GroupedMatMul", make<GroupedMatMul>},
};

}  // namespace

Dims matmul_shape(const Dims& a, const Dims& b) {
  require(!a.empty() && !b.empty() && !differs(a.back(), b[b.size() == 1 ? 0 : b.size() - 2]),
          "matrices of shapes {} and {} cannot be multiplied", a, b);
  const auto batch = [](const Dims& dims) {
    return Dims(dims.begin(), dims.end() - std::min<ptrdiff_t>(std::ssize(dims), 2));
  };
  Dims shape = ir::broadcast(batch(a), batch(b));
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

Dims swapped(Dims shape, bool swap) {
  if (swap && shape.size() > 1) std::swap(shape[shape.size() - 2], shape.back());
  return shape;
}

double matmul_flops(const Inference& rule, const Dim& depth) {
  if (!rule.wants(0)) return 0;
  return 2 * static_cast<double>(element_count(rule.output(0).sizes())) *
         static_cast<double>(depth.value());
}

template <class T>
void matmul(Call& call, const T* a, const Shape& a_shape, const T* b, const Shape& b_shape, T* y) {
  const GemmSizes sizes{a_shape.size() == 1 ? 1 : a_shape[a_shape.size() - 2],
                        b_shape.size() == 1 ? 1 : b_shape.back(), a_shape.back()};
  const Shape batch = broadcast_shape(batch_of(a_shape), batch_of(b_shape));
  auto* sums = call.scratch<Accumulator<T>>(sizes.columns);
  const bool is_tiled =
      std::is_floating_point_v<T> && sizes.rows >= 16 && sizes.columns % kTileColumns == 0;
  auto* strip = call.scratch<DoublePair>(is_tiled ? sizes.depth * kTileColumns / 2 : 0);
  for_each_broadcast_row(batch, {batch_of(a_shape), batch_of(b_shape)}, [&](BroadcastRow matrices) {
    for (int64_t n = 0; n < matrices.length; ++n) {
      const T* left = a + matrices.at(0, n) * sizes.rows * sizes.depth;
      const T* right = b + matrices.at(1, n) * sizes.depth * sizes.columns;
      if constexpr (std::is_floating_point_v<T>) {
        if (is_tiled) {
          multiply_tiles(left, right, sizes, strip, y);
          y += sizes.rows * sizes.columns;
          continue;
        }
      }
      for (int64_t i = 0; i < sizes.rows; ++i) {
        multiply_row(left, right, sizes, i, sums);
        y = std::copy_n(sums, sizes.columns, y);
      }
    }
  });
}

template void matmul(Call&, const float*, const Shape&, const float*, const Shape&, float*);
template void matmul(Call&, const int32_t*, const Shape&, const int32_t*, const Shape&, int32_t*);

}  // namespace ferrule::ops
