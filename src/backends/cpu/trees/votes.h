// Adding up the votes of the leaves that rows reach.
#pragma once

#include <vector>

#include "ops/ml/forest.h"

namespace ferrule::cpu {

/// A tree's result for a row is a 32-bit token that stands for the leaf reached. Votes are added in
/// the trees' order, as in the reference kernel, so a row's result does not depend on other rows.
class VoteAccumulator {
 public:
  /// The forest must outlive it.
  explicit VoteAccumulator(const ops::Forest& forest);

  uint32_t token_of(int32_t leaf) const;

  /// The sums of a block of rows.
  struct Sums {
    void* data;
    /// The rows that there is room for.
    int64_t room;
  };
  size_t bytes_for(int64_t room) const;
  void start(const Sums& sums) const;

  /// If tokens are the floats to add, returns the sums that this tree adds to, one for each row.
  /// Otherwise returns null.
  float* place_for(int64_t tree, const Sums& sums) const;
  /// Takes one tree's token for each of the first `rows` rows.
  void take_rows(int64_t tree, const uint32_t* tokens, int64_t rows, const Sums& sums) const;
  /// Takes one row's token for each tree.
  void take_trees(int64_t row, const uint32_t* tokens, const Sums& sums) const;

  /// Writes the results of the first `rows` rows.
  void finish(const Sums& sums, int64_t rows, void* y) const;

 private:
  enum class TokenKind : uint8_t {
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
  TokenKind token_kind_ = TokenKind::Leaves;
  /// The number of sums for each row.
  int64_t width_;
  std::vector<int32_t> tree_targets_;
  std::vector<float> leaf_rows_;
};

}  // namespace ferrule::cpu
