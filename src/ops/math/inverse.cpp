// com.microsoft's Inverse, which PyTorch and tf2onnx write for a matrix inverse.
#include <algorithm>
#include <cmath>

#include "ops/math/types.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

/// By Gauss-Jordan elimination with partial pivoting, which overwrites `matrix`. A singular matrix
/// gives infinities or NaN, as in ONNX Runtime, so that it does not stop the rest of its batch.
void invert(double* matrix, double* inverse, int64_t size) {
  std::fill_n(inverse, size * size, 0);
  for (int64_t i = 0; i < size; ++i) inverse[i * size + i] = 1;
  for (int64_t column = 0; column < size; ++column) {
    int64_t pivot = column;
    for (int64_t row = column + 1; row < size; ++row) {
      if (std::abs(matrix[row * size + column]) > std::abs(matrix[pivot * size + column])) {
        pivot = row;
      }
    }
    const double divisor = matrix[pivot * size + column];
    for (double* side : {matrix, inverse}) {
      double* top = side + column * size;
      if (pivot != column) std::swap_ranges(top, top + size, side + pivot * size);
      for (int64_t i = 0; i < size; ++i) top[i] /= divisor;
    }
    for (int64_t row = 0; row < size; ++row) {
      if (row == column) continue;
      const double factor = matrix[row * size + column];
      for (double* side : {matrix, inverse}) {
        for (int64_t i = 0; i < size; ++i) side[row * size + i] -= factor * side[column * size + i];
      }
    }
  }
}

class Inverse final : public Operator {
 public:
  void infer(Inference& rule) const override {
    require_family(rule.type(0), kFloats);
    rule.set_like(0, 0);
    const Dims& shape = rule.shape(0);
    require(shape.size() >= 2 && !differs(shape.back(), shape[shape.size() - 2]),
            "it needs square matrices, but its input has the shape {}", shape);
  }

  void run(Call& call) const override {
    const int64_t size = call.input(0).shape().back();
    const auto* x = call.read<double>(0);
    auto* y = call.write<double>(0);
    auto* matrix = call.scratch<double>(size * size);
    for (int64_t first = 0; first < call.input(0).size(); first += size * size) {
      std::copy_n(x + first, size * size, matrix);
      invert(matrix, y + first, size);
    }
  }
};

const Registration kInverseOperators{{"Inverse", make<Inverse>, kNoTraits, kMicrosoftDomain}};

}  // namespace
}  // namespace ferrule::ops
