// Adding up the votes of the leaves that rows reach.
#pragma once

#include <vector>

#include "ops/ml/forest.h"

namespace ferrule::cpu {

/// A leaf is known by a token of 32 bits. Votes are taken in the trees' order, as the reference
/// kernel takes them, so a row's result does not depend on the rows beside it.
class Tally {
 public:
  /// The forest must outlive it.
  explicit Tally(const ops::Forest& forest);

  uint32_t token_of(int32_t leaf) const;

  /// The sums of a block of rows.
  struct Sums {
    void* data;
    /// The rows that there is room for.
    int64_t room;
  };
  size_t bytes_for(int64_t room) const;
  void start(const Sums& sums) const;

  /// If tokens are the floats to add, where a tree's go: one for each row. Otherwise null.
  float* place_for(int64_t tree, const Sums& sums) const;
  /// Takes one tree's token for each of the first `rows` rows.
  void take_rows(int64_t tree, const uint32_t* tokens, int64_t rows, const Sums& sums) const;
  /// Takes one row's token for each tree.
  void take_trees(int64_t row, const uint32_t* tokens, const Sums& sums) const;

  /// Writes the results of the first `rows` rows.
  void finish(const Sums& sums, int64_t rows, void* y) const;

 private:
  enum class Form : uint8_t {
    /// Each tree votes once, for one target, and a token is the weight. Sums lie target by target.
    Weights,
    /// A token is the number of a row of weights, which is added to the row's sums.
    Rows,
    /// A token is the leaf's number.
    Leaves,
  };

  bool find_tree_targets();
  void take(uint32_t token, int64_t row, const Sums& sums) const;

  const ops::Forest& forest_;
  Form form_ = Form::Leaves;
  /// The sums that a row has.
  int64_t width_;
  std::vector<int32_t> tree_targets_;
  std::vector<float> leaf_rows_;
};

}  // namespace ferrule::cpu
