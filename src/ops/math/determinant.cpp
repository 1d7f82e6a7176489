// Det.
#include <algorithm>
#include <cmath>

#include "ops/math/types.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

/// By Gaussian elimination with partial pivoting, which overwrites `matrix`.
double determinant(double* matrix, int64_t size) {
  if (std::any_of(matrix, matrix + size * size, is_nan<double>)) return std::nan("");
  double result = 1;
  for (int64_t column = 0; column < size; ++column) {
    double* const top = matrix + column * size;
    double* pivot = top;
    for (int64_t row = column + 1; row < size; ++row) {
      if (std::abs(matrix[row * size + column]) > std::abs(pivot[column])) {
        pivot = matrix + row * size;
      }
    }
    if (pivot[column] == 0) return 0;
    if (pivot != top) {
      std::swap_ranges(top, top + size, pivot);
      result = -result;
    }
    result *= top[column];
    for (int64_t row = column + 1; row < size; ++row) {
      double* const below = matrix + row * size;
      const double factor = below[column] / top[column];
      for (int64_t i = column + 1; i < size; ++i) below[i] -= factor * top[i];
    }
  }
  return result;
}

class Det final : public Operator {
 public:
  void infer(Inference& rule) const override {
    rule.set_type(0, require_family(rule.type(0), kFloats));
    const Dims& shape = rule.shape(0);
    require(shape.size() >= 2 && !differs(shape.back(), shape[shape.size() - 2]),
            "it needs square matrices, but its input has the shape {}", shape);
    rule.set_shape(0, Dims(shape.begin(), shape.end() - 2));
  }

  void run(Call& call) const override {
    const int64_t size = call.input(0).shape().back();
    const auto* x = call.read<double>(0);
    auto* y = call.write<double>(0);
    auto* matrix = call.scratch<double>(size * size);
    for (int64_t i = 0; i < call.output(0).size(); ++i) {
      std::copy_n(x + i * size * size, size * size, matrix);
      y[i] = determinant(matrix, size);
    }
  }
};

const Registration kDeterminantOperators{{"Det", make<Det>}};

}  // namespace
}  // namespace ferrule::ops
