// ferrule::Scores: the last step of a classical model. It pairs and transforms rows of scores, and
// its second output is the position of the first largest in each, before the transform.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/ml/parts.h"

namespace ferrule::ops {
namespace {

/// The inverse of the normal distribution, to the precision of a double.
double probit(double p) {
  if (!(p > 0 && p < 1)) return p == 0 ? -HUGE_VAL : p == 1 ? HUGE_VAL : NAN;
  if (p >= 0.5) return p == 0.5 ? 0 : -probit(1 - p);
  // The log of the normal CDF is concave, so Newton's method converges to the root from below.
  double x = -std::sqrt(-2 * std::log(p));
  for (int step = 0; step < 8; ++step) {
    const double below = std::erfc(-x / std::numbers::sqrt2) / 2;
    const double density = std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    x -= std::log(below / p) * below / density;
  }
  return x;
}

/// With `skips_zeros`, a score of 0 stays 0 and takes no share.
template <class T>
void softmax_of(std::span<T> row, bool skips_zeros) {
  const auto counts = [&](T score) { return !(skips_zeros && std::abs(score) <= T{1e-7F}); };
  T most = -INFINITY;
  for (const T score : row) most = counts(score) ? std::max(most, score) : most;
  T sum = 0;
  for (T& score : row) sum += score = counts(score) ? std::exp(score - most) : 0;
  // If all scores are 0, the classes are equally likely.
  for (T& score : row) score = sum == 0 ? T{1} / row.size() : score / sum;
}

class Scores final : public Operator {
 public:
  explicit Scores(const Node& node) {
    const int64_t transform = node.attributes.integer("transform", 0);
    const int64_t pairing = node.attributes.integer("pairing", 0);
    require(transform >= 0 && transform <= static_cast<int>(Transform::Probit),
            "there is no post_transform {}", transform);
    require(pairing >= 0 && pairing <= static_cast<int>(Pairing::Probability),
            "there is no pairing {}", pairing);
    transform_ = static_cast<Transform>(transform);
    pairing_ = static_cast<Pairing>(pairing);
  }

  void infer(Inference& rule) const override {
    require(rule.wants(0), "it needs its first output");
    rule.set_type(0, rule.type(0));
    rule.set_type(1, DataType::Int64);
    const Dims& shape = rule.shape(0, 2);
    require(!shape[1].is(0), "it needs at least one score");
    if (pairing_ != Pairing::None) unify(shape[1], 1, "the scores to pair");
    rule.set_shape(0, {shape[0], pairing_ == Pairing::None ? shape[1] : Dim(2)});
    rule.set_shape(1, {shape[0]});
  }

  void run(Call& call) const override {
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const int64_t rows = call.output(0).shape()[0];
      const int64_t width = call.output(0).shape()[1];
      const T* x = call.read<T>(0);
      T* y = call.write<T>(0);
      int64_t* best = call.wants(1) ? call.write<int64_t>(1) : nullptr;
      for (int64_t i = 0; i < rows; ++i) {
        const std::span<T> row(y + i * width, width);
        if (pairing_ == Pairing::None) {
          std::copy_n(x + i * width, width, row.begin());
        } else {
          row[0] = pairing_ == Pairing::Margin ? -x[i] : 1 - x[i];
          row[1] = x[i];
        }
        if (best != nullptr) best[i] = first_largest(row);
        transform(row);
      }
    });
  }

 private:
  /// Branch-free, because random labels would cause branch mispredictions.
  template <class T>
  static int64_t first_largest(std::span<T> row) {
    int64_t best = 0;
    T most = row[0];
    for (int64_t i = 1; i < std::ssize(row); ++i) {
      best += (i - best) * (row[i] > most);
      most = std::max(most, row[i]);
    }
    return best;
  }

  template <class T>
  void transform(std::span<T> row) const {
    if (transform_ == Transform::Logistic && pairing_ == Pairing::Margin) {
      // One exponential gives both probabilities.
      const T small = std::exp(-std::abs(row[1]));
      const size_t likelier = row[1] > 0;
      row[likelier] = 1 / (1 + small);
      row[1 - likelier] = small * row[likelier];
    } else if (transform_ == Transform::Logistic) {
      for (T& score : row) score = 1 / (1 + std::exp(-score));
    } else if (transform_ == Transform::Probit) {
      for (T& score : row) score = static_cast<T>(probit(score));
    } else if (transform_ != Transform::None) {
      softmax_of(row, transform_ == Transform::SoftmaxZero);
    }
  }

  Transform transform_;
  Pairing pairing_;
};

const Registration kScoreOperators{{"Scores", make<Scores>, kNoTraits, kFusedDomain}};

}  // namespace
}  // namespace ferrule::ops
