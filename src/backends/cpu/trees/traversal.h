// Branch-free tree traversal, with several walks from root to leaf interleaved to hide latency, as
// in VPred (Asadi, Lin and de Vries, 2014).
#pragma once

#include <variant>

#include "backends/cpu/trees/keys.h"
#include "backends/cpu/trees/votes.h"

namespace ferrule::cpu {

class TreeTraversal {
 public:
  /// The number of interleaved walks: enough to hide the latency of a step, and few enough for the
  /// registers.
  static constexpr int64_t kGroup = 12;

  /// Nothing if trees share so many nodes that a copy for each would be much larger.
  static std::optional<TreeTraversal> of(const ops::Forest& forest, const KeyColumns& columns,
                                         const VoteAccumulator& accumulator);

  /// The steps that one row takes through all the trees, at most.
  int64_t steps() const;

  /// Writes one tree's token for each row of `groups` groups, whose keys follow one another.
  void walk_rows(int64_t tree, const uint32_t* keys, int64_t groups, uint32_t* tokens) const;
  /// Writes each tree's token for the one row to which `keys` points. It may write up to kGroup
  /// tokens past the end.
  void walk_trees(const uint32_t* keys, uint32_t* tokens) const;

 private:
  /// A node's two children are adjacent, `next` nodes further on. A leaf tests column 0 and so
  /// leads to itself, and stores its token in `threshold`.
  template <class Index>
  struct Node {
    uint32_t threshold;
    Index key;  ///< Where its column starts in a group's keys.
    Index next;
  };

  /// Padded to whole groups.
  std::vector<size_t> roots_;
  std::vector<int32_t> depths_;
  int64_t trees_ = 0;
  int64_t group_keys_ = 0;
  std::variant<std::vector<Node<uint16_t>>, std::vector<Node<uint32_t>>> nodes_;
};

}  // namespace ferrule::cpu
