// Walking trees from node to node, without branching and many walks at a time.
#pragma once

#include <variant>

#include "backends/cpu/trees/keys.h"
#include "backends/cpu/trees/tally.h"

namespace ferrule::cpu {

class Walker {
 public:
  /// The walks that go together: as many as hide the latency of a step, and fit in the registers.
  static constexpr int64_t kGroup = 12;

  /// Nothing if trees share so many nodes that a copy for each would be much larger.
  static std::optional<Walker> of(const ops::Forest& forest, const KeyColumns& columns,
                                  const Tally& tally);

  /// The steps that one row takes through all the trees, at most.
  int64_t steps() const;

  /// A tree's token for each row of so many groups, whose keys follow one another.
  void walk_rows(int64_t tree, const uint32_t* keys, int64_t groups, uint32_t* tokens) const;
  /// Each tree's token for one row of a group, to which `keys` points. It may write up to a group
  /// of tokens more.
  void walk_trees(const uint32_t* keys, uint32_t* tokens) const;

 private:
  /// A node's two children lie side by side, `next` nodes on. A leaf leads to itself, by testing
  /// column 0, and has its token for a threshold.
  template <class Index>
  struct Node {
    uint32_t threshold;
    Index key;  ///< Where its column starts in a group's keys.
    Index next;
  };

  /// Filled up to whole groups.
  std::vector<size_t> roots_;
  std::vector<int32_t> depths_;
  int64_t trees_ = 0;
  int64_t group_keys_ = 0;
  std::variant<std::vector<Node<uint16_t>>, std::vector<Node<uint32_t>>> nodes_;
};

}  // namespace ferrule::cpu
