// The one representation of decision trees to which every version of ONNX's tree operators is
// converted.
#pragma once

#include <array>
#include <cmath>
#include <mutex>

#include "ops/builder.h"
#include "ops/operator.h"

namespace ferrule::ops {

/// A branch's index, or the bitwise complement of a leaf's index.
using TreeLink = int32_t;

struct Branch {
  enum Test : int16_t {
    Above,    ///< x > threshold
    AtLeast,  ///< x >= threshold
    Among,    ///< x is in the set whose index is the threshold
  };

  double threshold;
  int32_t feature;
  Test test;
  /// The test's answer for NaN: 0 or 1.
  int16_t passes_nan;
  /// Where to go if the test fails, and if it passes. A branch leads only to later ones.
  std::array<TreeLink, 2> next;
};

/// Numbered as in TreeEnsemble's attribute.
enum class Aggregate : uint8_t { Average, Sum, Min, Max };

/// Each tree leads a row to a leaf, which has votes: weights for some of the targets. A target's
/// result is the aggregate of its votes, taken in the trees' order, or 0 if it has none.
///
/// List is std::vector while it is being made, and otherwise a span.
template <template <class> class List>
struct ForestOf {
  List<TreeLink> roots;
  List<Branch> branches;
  /// Set i is members [set_starts[i], set_starts[i + 1]), which are sorted. Likewise for leaves.
  List<int32_t> set_starts;
  List<double> members;
  List<int32_t> leaf_starts;
  List<int32_t> vote_targets;
  List<double> vote_weights;
  int64_t targets = 0;
  Aggregate aggregate = Aggregate::Sum;
  /// The type of the sums: float32 or float64.
  DataType type = DataType::Float32;
};

template <class T>
using ConstSpan = std::span<const T>;
template <class T>
using OwnList = std::vector<T>;
using Forest = ForestOf<ConstSpan>;
using GrowingForest = ForestOf<OwnList>;

/// Adds a ferrule::Forest on `x`, a matrix of float32 or float64. Its branches may be in any order,
/// but their links must be in range. Throws if they form a cycle.
Variable* add_forest(Builder& add, Variable* x, GrowingForest forest);

std::span<const double> members_of(const Forest& forest, const Branch& branch);

/// Adds a leaf's votes to a row's results. Results start as start_of(), and finished() gives their
/// final value.
template <class T>
void count_votes(const Forest& forest, int32_t leaf, T* results) {
  for (int32_t vote = forest.leaf_starts[leaf]; vote < forest.leaf_starts[leaf + 1]; ++vote) {
    const auto weight = static_cast<T>(forest.vote_weights[vote]);
    T& result = results[forest.vote_targets[vote]];
    if (forest.aggregate <= Aggregate::Sum) {
      result += weight;
    } else if (!(forest.aggregate == Aggregate::Min ? result <= weight : result >= weight)) {
      result = weight;
    }
  }
}

template <class T>
T start_of(const Forest& forest) {
  return forest.aggregate <= Aggregate::Sum ? 0 : std::numeric_limits<T>::quiet_NaN();
}

template <class T>
T finished(const Forest& forest, T result) {
  if (forest.aggregate == Aggregate::Average && !forest.roots.empty()) {
    return result / static_cast<T>(forest.roots.size());
  }
  return forest.aggregate > Aggregate::Sum && std::isnan(result) ? 0 : result;
}

class ForestOperator final : public Operator {
 public:
  explicit ForestOperator(const Node& node);

  void infer(Inference& rule) const override;
  void run(Call& call) const override;

  const Forest& forest() const { return forest_; }

  /// A back end's own representation of the trees. `make` is called once, and the result is shared
  /// by all steps whose input is of `type`.
  template <class T, class Make>
  const T* prepared(DataType type, const Make& make) const {
    auto& [once, prepared] = prepared_.at(type == DataType::Float64 ? 1 : 0);
    std::call_once(once, [&, &prepared = prepared] { prepared = make(); });
    return static_cast<const T*>(prepared.get());
  }

 private:
  void check() const;
  int32_t leaf_of(TreeLink link, const double* row) const;

  /// Owns the memory that the forest's spans point into.
  std::vector<ir::ConstantPtr> lists_;
  Forest forest_;
  int64_t features_ = 0;
  mutable std::array<std::pair<std::once_flag, std::shared_ptr<const void>>, 2> prepared_;
};

}  // namespace ferrule::ops
