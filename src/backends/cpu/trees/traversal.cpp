#include "backends/cpu/trees/traversal.h"

#include <algorithm>
#include <numeric>

namespace ferrule::cpu {
namespace {

#define FERRULE_FOR_EACH_WALK \
  _Pragma("GCC unroll 12") for (int i = 0; i < TreeTraversal::kGroup; ++i)

/// Walk i starts at start(i), and has its keys at `keys` + i * kKeyStep.
template <int kKeyStep, class Start>
[[gnu::always_inline]] inline void walk_group(const Start& start, int32_t depth,
                                              const uint32_t* keys, uint32_t* tokens) {
  // Deeper trees are unbalanced, so after this many steps it pays to check whether all walks have
  // ended.
  constexpr int32_t kBlindSteps = 12;
  decltype(start(0)) at[TreeTraversal::kGroup];
  FERRULE_FOR_EACH_WALK at[i] = start(i);
  for (int32_t steps = std::min(depth, kBlindSteps); steps > 0; steps = std::min(depth, 2)) {
    depth -= steps;
    for (; steps > 0; --steps) {
      FERRULE_FOR_EACH_WALK {
        const uint32_t key = keys[size_t{at[i]->key} + i * kKeyStep];
        at[i] += size_t{at[i]->next} + (key > at[i]->threshold ? 1 : 0);
      }
    }
    if (depth == 0) break;
    uint32_t goes_on = 0;
    FERRULE_FOR_EACH_WALK goes_on |= at[i]->next;
    if (goes_on == 0) break;
  }
  FERRULE_FOR_EACH_WALK tokens[i] = at[i]->threshold;
}

/// The branches that `root` leads to, in their order. `marks` is set to `mark` for each.
std::vector<ops::TreeLink> branches_under(const ops::Forest& forest, ops::TreeLink root,
                                          std::vector<int64_t>& marks, int64_t mark) {
  std::vector<ops::TreeLink> found;
  const auto meet = [&](ops::TreeLink link) {
    if (link >= 0 && std::exchange(marks[link], mark) != mark) found.push_back(link);
  };
  meet(root);
  for (size_t done = 0; done < found.size();) {
    std::ranges::for_each(forest.branches[found[done++]].next, meet);
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace

std::optional<TreeTraversal> TreeTraversal::of(const ops::Forest& forest, const KeyColumns& columns,
                                               const VoteAccumulator& accumulator) {
  TreeTraversal traversal;
  traversal.trees_ = std::ssize(forest.roots);
  traversal.group_keys_ = columns.count() * kGroup;
  if (traversal.trees_ == 0 || traversal.group_keys_ > UINT32_MAX) return std::nullopt;
  std::vector<int32_t> depths(forest.branches.size());
  const auto depth_of = [&](ops::TreeLink link) { return link < 0 ? 0 : depths[link]; };
  for (size_t i = depths.size(); i-- > 0;) {
    const auto [fails, passes] = forest.branches[i].next;
    depths[i] = 1 + std::max(depth_of(fails), depth_of(passes));
  }

  std::vector<Node<uint32_t>> nodes;
  std::vector<int64_t> marks(forest.branches.size(), -1);
  std::vector<size_t> children(forest.branches.size());
  uint32_t largest = traversal.group_keys_;
  const auto add = [&](ops::TreeLink link) {
    if (link < 0) return nodes.push_back({accumulator.token_of(~link), 0, 0});
    const Cut cut = columns.cuts()[link];
    const auto next = static_cast<uint32_t>(children[link] - nodes.size());
    nodes.push_back({cut.threshold, static_cast<uint32_t>(cut.column * kGroup), next});
    largest = std::max(largest, next);
  };
  for (const ops::TreeLink root : forest.roots) {
    if (nodes.size() > 8 * (forest.branches.size() + forest.roots.size())) return std::nullopt;
    const auto branches = branches_under(forest, root, marks, std::ssize(traversal.roots_));
    for (size_t i = 0; i < branches.size(); ++i) children[branches[i]] = nodes.size() + 1 + 2 * i;
    traversal.roots_.push_back(nodes.size());
    traversal.depths_.push_back(depth_of(root));
    add(root);
    for (const ops::TreeLink link : branches)
      std::ranges::for_each(forest.branches[link].next, add);
  }
  traversal.roots_.resize(round_up(traversal.trees_, kGroup), size_t{traversal.roots_.back()});
  traversal.depths_.resize(traversal.roots_.size(), 0);

  if (largest > UINT16_MAX) {
    traversal.nodes_ = std::move(nodes);
    return traversal;
  }
  auto& small = std::get<0>(traversal.nodes_);
  small.reserve(nodes.size());
  for (const auto& [threshold, key, next] : nodes) {
    small.push_back({threshold, static_cast<uint16_t>(key), static_cast<uint16_t>(next)});
  }
  return traversal;
}

int64_t TreeTraversal::steps() const {
  return std::accumulate(depths_.begin(), depths_.end(), int64_t{0});
}

void TreeTraversal::walk_rows(int64_t tree, const uint32_t* keys, int64_t groups,
                              uint32_t* tokens) const {
  std::visit(
      [&](const auto& nodes) {
        for (int64_t group = 0; group < groups; ++group) {
          walk_group<1>([root = &nodes[roots_[tree]]](int) { return root; }, depths_[tree],
                        keys + group * group_keys_, tokens + group * kGroup);
        }
      },
      nodes_);
}

void TreeTraversal::walk_trees(const uint32_t* keys, uint32_t* tokens) const {
  std::visit(
      [&](const auto& nodes) {
        for (int64_t first = 0; first < trees_; first += kGroup) {
          walk_group<0>([&](int i) { return &nodes[roots_[first + i]]; },
                        std::ranges::max(std::span(depths_).subspan(first, kGroup)), keys,
                        tokens + first);
        }
      },
      nodes_);
}

}  // namespace ferrule::cpu
