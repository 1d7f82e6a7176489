// ferrule::OneVersusOne: from a margin for each pair of classes, in the order (0, 1), (0, 2) and so
// on, the class that wins the most pairs and, if wanted, each class's probability.
#include <algorithm>
#include <cmath>

#include "ops/operator.h"

namespace ferrule::ops {
namespace {

/// Pairwise coupling, by the second method of Wu, Lin and Weng (2004): finds the probabilities p
/// that minimise p'Qp. It uses LIBSVM's stopping rule, because LIBSVM stops early enough to affect
/// the third digit.
void couple_pairs(const double* q, std::span<double> p) {
  const size_t count = p.size();
  const auto row_times_p = [&](size_t row) {
    double sum = 0;
    for (size_t i = 0; i < count; ++i) sum += q[row * count + i] * p[i];
    return sum;
  };
  std::ranges::fill(p, 1 / static_cast<double>(count));
  for (size_t round = 0; round < std::max<size_t>(100, count); ++round) {
    double energy = 0;
    double lowest = HUGE_VAL;
    double highest = -HUGE_VAL;
    for (size_t i = 0; i < count; ++i) {
      const double slope = row_times_p(i);
      energy += p[i] * slope;
      lowest = std::min(lowest, slope);
      highest = std::max(highest, slope);
    }
    if (std::max(highest - energy, energy - lowest) * static_cast<double>(count) < 0.005) return;
    for (size_t i = 0; i < count; ++i) {
      const double slope = row_times_p(i);
      const double step = (energy - slope) / q[i * count + i];
      p[i] += step;
      for (double& each : p) each /= 1 + step;
      energy = (energy + step * (slope + energy)) / ((1 + step) * (1 + step));
    }
  }
}

class OneVersusOne final : public Operator {
 public:
  explicit OneVersusOne(const Node& node)
      : classes_(node.attributes.integer("classes")),
        slopes_(node.attributes.reals("prob_a")),
        offsets_(node.attributes.reals("prob_b")) {
    require(classes_ > 1 && classes_ <= INT32_MAX, "it cannot have {} classes", classes_);
    require(node.output(1) == nullptr ||
                (std::ssize(slopes_) == pairs() && std::ssize(offsets_) == pairs()),
            "its prob_a and prob_b must each have a number for each of {} pairs of classes",
            pairs());
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, DataType::Int64);
    rule.set_type(1, DataType::Float32);
    const Dims& shape = rule.shape(0, 2);
    unify(shape[1], pairs(), "the margins and the pairs of classes");
    rule.set_shape(0, {shape[0]});
    rule.set_shape(1, {shape[0], classes_});
  }

  void run(Call& call) const override {
    const int64_t rows = call.input(0).shape()[0];
    const auto* margins = call.read<float>(0);
    if (call.wants(0)) {
      auto* winners = call.write<int64_t>(0);
      auto* wins = call.scratch<int64_t>(classes_);
      for (int64_t row = 0; row < rows; ++row) winners[row] = vote(margins + row * pairs(), wins);
    }
    if (!call.wants(1)) return;
    auto* probabilities = call.write<double>(1);
    auto* q = call.scratch<double>(classes_ * classes_);
    for (int64_t row = 0; row < rows; ++row) {
      const std::span p(probabilities + row * classes_, classes_);
      fill_disagreements(margins + row * pairs(), q);
      std::isnan(q[0]) ? void(std::ranges::fill(p, NAN)) : couple_pairs(q, p);
    }
  }

 private:
  int64_t pairs() const { return classes_ * (classes_ - 1) / 2; }

  int64_t vote(const float* margins, int64_t* wins) const {
    std::fill_n(wins, classes_, 0);
    for (int64_t i = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j) ++wins[*margins++ > 0 ? i : j];
    }
    return std::max_element(wins, wins + classes_) - wins;
  }

  /// Builds Q such that p'Qp is the sum of squared differences between p and each pair's own odds.
  void fill_disagreements(const float* margins, double* q) const {
    std::fill_n(q, classes_ * classes_, 0);
    for (int64_t i = 0, pair = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j, ++pair) {
        const double exponent = double{margins[pair]} * slopes_[pair] + offsets_[pair];
        const double first = std::clamp(1 / (1 + std::exp(exponent)), 1e-7, 1 - 1e-7);
        const double second = 1 - first;
        q[i * classes_ + i] += second * second;
        q[j * classes_ + j] += first * first;
        q[i * classes_ + j] = q[j * classes_ + i] = -first * second;
      }
    }
  }

  int64_t classes_;
  std::vector<float> slopes_;
  std::vector<float> offsets_;
};

const Registration kOneVersusOne{{"OneVersusOne", make<OneVersusOne>, kNoTraits, kFusedDomain}};

}  // namespace
}  // namespace ferrule::ops
