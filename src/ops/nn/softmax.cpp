// Softmax, LogSoftmax and Hardmax.
#include <algorithm>
#include <cmath>

#include "ops/operator.h"

namespace ferrule::ops {
namespace {

enum class SoftmaxKind : uint8_t { Soft, Log, Hard };

/// Rounds to the 11-bit precision of fp16 but not to its range, which a long sum could exceed.
template <class T>
T to_half(T value) {
  int exponent = 0;
  const T fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(fraction * 2048) / 2048, exponent);
}

class Softmax final : public Operator {
 public:
  Softmax(const Node& node, SoftmaxKind kind)
      : kind_(kind),
        spans_to_end_(node.opset < 13),
        axis_(node.attributes.integer("axis", spans_to_end_ ? 1 : -1)) {}

  void infer(Inference& rule) const override {
    rule.set_like(0, 0);
    normalize_axis(axis_, rule.rank(0));
  }

  void run(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    const size_t first = normalize_axis(axis_, shape.size());
    const size_t last = spans_to_end_ ? shape.size() : first + 1;
    const int64_t outer = product(shape, 0, first);
    const int64_t count = product(shape, first, last);
    const int64_t inner = product(shape, last, shape.size());
    // ONNX defines Softmax by steps that each round to the input's type. In fp16 that changes the
    // last two bits, which ONNX's tests compare.
    const bool is_half = kind_ == SoftmaxKind::Soft && call.input(0).type() == DataType::Float16;
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      T* y = call.write<T>(0);
      for (int64_t line = 0; line < outer * inner; ++line) {
        const int64_t start = line / inner * count * inner + line % inner;
        run_line(x + start, y + start, count, inner, is_half);
      }
    });
  }

 private:
  template <class T>
  void run_line(const T* x, T* y, int64_t count, int64_t stride, bool is_half) const {
    int64_t best = 0;
    for (int64_t i = 1; i < count; ++i) {
      if (x[i * stride] > x[best * stride]) best = i;
    }
    if (kind_ == SoftmaxKind::Hard) {
      for (int64_t i = 0; i < count; ++i) y[i * stride] = i == best ? 1 : 0;
      return;
    }
    const T largest = x[best * stride];
    // The largest term is 1, or NaN if `largest` is not finite. Summing the other terms separately
    // keeps a logarithm near 0 accurate.
    double others = 0;
    for (int64_t i = 0; i < count; ++i) {
      y[i * stride] = is_half ? to_half(std::exp(to_half(x[i * stride] - largest)))
                              : std::exp(x[i * stride] - largest);
      others += i == best ? y[i * stride] - 1 : y[i * stride];
    }
    const double sum = is_half ? to_half(1 + others) : 1 + others;
    const double log_sum = std::log1p(others);
    for (int64_t i = 0; i < count; ++i) {
      y[i * stride] = static_cast<T>(kind_ == SoftmaxKind::Log ? x[i * stride] - largest - log_sum
                                                               : y[i * stride] / sum);
    }
  }

  SoftmaxKind kind_;
  bool spans_to_end_;  ///< Before opset 13, every axis from `axis` on makes one line.
  int64_t axis_;
};

const Registration kSoftmaxOperators{
    {"Softmax", make<Softmax, SoftmaxKind::Soft>},
    {"LogSoftmax", make<Softmax, SoftmaxKind::Log>},
    {"Hardmax", make<Softmax, SoftmaxKind::Hard>},
};

}  // namespace
}  // namespace ferrule::ops
