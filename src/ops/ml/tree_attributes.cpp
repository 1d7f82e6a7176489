#include "ops/ml/tree_attributes.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <unordered_map>

#include "base/convert.h"
#include "graph/constant.h"

namespace ferrule::ops {
namespace {

/// Numbered as in TreeEnsemble's attribute. The older operators have no Member.
enum class TreeMode : uint8_t { AtMost, Below, AtLeast, Above, Equal, NotEqual, Member, Leaf };

TreeMode tree_mode_named(const std::string& name) {
  constexpr std::string_view kNames[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                         "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  if (name == "LEAF") return TreeMode::Leaf;
  const auto* found = std::ranges::find(kNames, name);
  require(found != std::end(kNames), "there is no node mode \"{}\"", name);
  return static_cast<TreeMode>(found - kNames);
}

std::vector<double> doubles_of(const Tensor& tensor) {
  const Tensor doubles = converted(tensor, DataType::Float64);
  return {doubles.data<double>(), doubles.data<double>() + doubles.size()};
}

template <class List>
List of_length(List&& list, size_t length, std::string_view name) {
  require(list.size() == length && length < INT32_MAX, "its {} has {} entries, where {} are needed",
          name, list.size(), length);
  return std::forward<List>(list);
}

/// Reads the node lists that all the tree operators share, and builds a forest from them.
class Grower {
 public:
  Grower(const ir::Attributes& attributes, size_t nodes, int64_t targets)
      : attributes_(attributes),
        nodes_(nodes),
        features_(list("nodes_featureids")),
        nan_is_true_(attributes.integers("nodes_missing_value_tracks_true")) {
    if (!nan_is_true_.empty()) list("nodes_missing_value_tracks_true");
    forest = {.set_starts = {0}, .targets = targets};
  }

  /// An attribute that must have an entry for each node.
  const std::vector<int64_t>& list(std::string_view name) const {
    return of_length(attributes_.integers(name), nodes_, name);
  }

  /// `values` is the threshold, or a set's members.
  void add_branch(size_t node, TreeMode mode, std::span<const double> values, TreeLink if_true,
                  TreeLink if_false) {
    Branch branch{.feature = in_range(features_[node], INT32_MAX, "nodes_featureids")};
    bool is_negated = mode == TreeMode::NotEqual;
    // Every comparison with a NaN threshold is false, so the test becomes membership of the empty
    // set.
    if (mode >= TreeMode::Equal || std::isnan(values[0])) {
      branch.test = Branch::Among;
      branch.threshold = set_of(values);
    } else {
      is_negated = mode == TreeMode::AtMost || mode == TreeMode::Below;
      const bool is_above = mode == TreeMode::Above || mode == TreeMode::AtMost;
      branch.test = is_above ? Branch::Above : Branch::AtLeast;
      branch.threshold = values[0];
    }
    branch.passes_nan = (!nan_is_true_.empty() && nan_is_true_[node] != 0) != is_negated;
    branch.next = {is_negated ? if_true : if_false, is_negated ? if_false : if_true};
    forest.branches.push_back(branch);
  }

  GrowingForest forest;

 private:
  int32_t set_of(std::span<const double> values) {
    std::vector<double> members(values.begin(), values.end());
    std::erase_if(members, [](double member) { return std::isnan(member); });
    std::ranges::sort(members);
    const auto [set, is_new] = sets_.try_emplace(members, sets_.size());
    if (is_new) {
      forest.members.insert(forest.members.end(), members.begin(), members.end());
      forest.set_starts.push_back(static_cast<int32_t>(forest.members.size()));
    }
    return set->second;
  }

  const ir::Attributes& attributes_;
  size_t nodes_;
  const std::vector<int64_t>& features_;
  const std::vector<int64_t>& nan_is_true_;
  std::map<std::vector<double>, int32_t> sets_;
};

/// Finds a node of the older operators, which identify nodes by tree ID and node ID.
class NodeFinder {
 public:
  NodeFinder(const std::vector<int64_t>& trees, const std::vector<int64_t>& numbers) {
    for (size_t node = 0; node < trees.size(); ++node) {
      const auto [tree, is_new] = trees_.try_emplace(trees[node]);
      if (is_new) first_nodes.push_back(node);
      tree->second.emplace_back(numbers[node], node);
    }
    for (auto& [tree, nodes] : trees_) {
      if (!std::ranges::is_sorted(nodes)) std::ranges::sort(nodes);
      const auto twin = std::ranges::adjacent_find(nodes, {}, &Entry::first);
      if (twin != nodes.end()) fail("its tree {} has two nodes {}", tree, twin->first);
    }
  }

  size_t operator()(int64_t tree, int64_t number) const {
    if (const auto found = trees_.find(tree); found != trees_.end()) {
      const std::vector<Entry>& nodes = found->second;
      if (number >= 0 && number < std::ssize(nodes) && nodes[number].first == number) {
        return nodes[number].second;
      }
      const auto entry = std::ranges::lower_bound(nodes, number, {}, &Entry::first);
      if (entry != nodes.end() && entry->first == number) return entry->second;
    }
    fail("its tree {} has no node {}", tree, number);
  }

  /// The first node of each tree, in the file's order.
  std::vector<size_t> first_nodes;

  /// The first node of the tree that is no other node's child.
  size_t root_of(int64_t tree, const std::vector<bool>& is_child) const {
    size_t root = SIZE_MAX;
    for (const auto& [number, node] : trees_.at(tree)) {
      if (!is_child[node]) root = std::min(root, node);
    }
    require(root != SIZE_MAX, "a node of its tree {} leads back to itself", tree);
    return root;
  }

 private:
  using Entry = std::pair<int64_t, size_t>;
  std::unordered_map<int64_t, std::vector<Entry>> trees_;
};

/// Reads the attributes whose names start with `votes`. `links` has one for each node.
void read_votes(const ir::Attributes& attributes, const std::string& votes, const NodeFinder& find,
                const std::vector<TreeLink>& links, GrowingForest& forest) {
  const std::vector<double> weights = read_doubles(attributes, votes + "_weights");
  const auto list = [&](const char* name) -> const std::vector<int64_t>& {
    return of_length(attributes.integers(votes + name), weights.size(), votes + name);
  };
  const std::vector<int64_t>& trees = list("_treeids");
  const std::vector<int64_t>& numbers = list("_nodeids");
  const std::vector<int64_t>& targets = list("_ids");
  std::vector<int32_t>& starts = forest.leaf_starts;
  starts.resize(links.size() - forest.branches.size() + 1);
  std::vector<TreeLink> owners(weights.size());
  for (size_t vote = 0; vote < weights.size(); ++vote) {
    owners[vote] = links[find(trees[vote], numbers[vote])];
    // Some converters also give votes to branches. Those are ignored.
    if (owners[vote] < 0) ++starts[~owners[vote]];
  }
  std::inclusive_scan(starts.begin(), starts.end(), starts.begin());
  forest.vote_targets.resize(starts.back());
  forest.vote_weights.resize(starts.back());
  const std::string name = votes + "_ids";
  for (size_t vote = weights.size(); vote-- > 0;) {
    if (owners[vote] >= 0) continue;
    const int32_t place = --starts[~owners[vote]];
    forest.vote_targets[place] = in_range(targets[vote], forest.targets, name);
    forest.vote_weights[place] = weights[vote];
  }
}

}  // namespace

std::vector<double> read_doubles(const ir::Attributes& attributes, const std::string& name) {
  if (attributes.has(name + "_as_tensor")) {
    require(attributes.reals(name).empty(), "it has both {0} and {0}_as_tensor", name);
    return doubles_of(attributes.tensor(name + "_as_tensor")->tensor());
  }
  return {attributes.reals(name).begin(), attributes.reals(name).end()};
}

bool has_doubles(const ir::Attributes& attributes, const std::string& name) {
  return attributes.has(name + "_as_tensor") &&
         attributes.tensor(name + "_as_tensor")->type() == DataType::Float64;
}

int32_t in_range(int64_t number, int64_t end, std::string_view name) {
  require(number >= 0 && number < end, "its {} holds {}, which is out of range", name, number);
  return static_cast<int32_t>(number);
}

GrowingForest read_older_forest(const ir::Attributes& attributes, const std::string& votes,
                                int64_t targets) {
  const std::vector<std::string>& names = attributes.texts("nodes_modes");
  Grower grower(attributes, names.size(), targets);
  const std::vector<int64_t>& trees = grower.list("nodes_treeids");
  const std::vector<int64_t>& if_true = grower.list("nodes_truenodeids");
  const std::vector<int64_t>& if_false = grower.list("nodes_falsenodeids");
  const auto values =
      of_length(read_doubles(attributes, "nodes_values"), names.size(), "nodes_values");
  const NodeFinder find(trees, grower.list("nodes_nodeids"));

  std::vector<TreeMode> modes;
  std::vector<TreeLink> links;
  int32_t branches = 0;
  int32_t leaves = 0;
  for (const std::string& name : names) {
    const bool is_leaf = modes.emplace_back(tree_mode_named(name)) == TreeMode::Leaf;
    links.push_back(is_leaf ? ~leaves++ : branches++);
  }
  std::vector<bool> is_child(names.size());
  for (size_t node = 0; node < names.size(); ++node) {
    if (links[node] < 0) continue;
    const size_t yes = find(trees[node], if_true[node]);
    const size_t no = find(trees[node], if_false[node]);
    is_child[yes] = is_child[no] = true;
    grower.add_branch(node, modes[node], {&values[node], 1}, links[yes], links[no]);
  }
  GrowingForest& forest = grower.forest;
  for (const size_t first : find.first_nodes) {
    forest.roots.push_back(links[find.root_of(trees[first], is_child)]);
  }
  read_votes(attributes, votes, find, links, forest);
  if (has_doubles(attributes, votes + "_weights") || has_doubles(attributes, "base_values")) {
    forest.type = DataType::Float64;
  }
  return std::move(forest);
}

GrowingForest read_newer_forest(const ir::Attributes& attributes) {
  const auto doubles = [&](const char* name) {
    return attributes.has(name) ? doubles_of(attributes.tensor(name)->tensor())
                                : std::vector<double>();
  };
  const std::vector<double> modes = doubles("nodes_modes");
  const auto splits = of_length(doubles("nodes_splits"), modes.size(), "nodes_splits");
  const std::vector<double> members = doubles("membership_values");
  Grower grower(attributes, modes.size(), attributes.integer("n_targets"));
  GrowingForest& forest = grower.forest;
  forest.vote_weights = doubles("leaf_weights");
  const size_t leaves = forest.vote_weights.size();
  for (const int64_t target :
       of_length(attributes.integers("leaf_targetids"), leaves, "leaf_targetids")) {
    forest.vote_targets.push_back(in_range(target, forest.targets, "leaf_targetids"));
  }
  forest.leaf_starts.resize(leaves + 1);
  std::iota(forest.leaf_starts.begin(), forest.leaf_starts.end(), 0);

  const auto links = [&](const char* numbers, const char* are_leaves) {
    std::vector<TreeLink> all;
    const std::vector<int64_t>& is_leaf = grower.list(are_leaves);
    for (const int64_t number : grower.list(numbers)) {
      all.push_back(is_leaf[all.size()] != 0
                        ? ~in_range(number, static_cast<int64_t>(leaves), numbers)
                        : in_range(number, std::ssize(modes), numbers));
    }
    return all;
  };
  const std::vector<TreeLink> if_true = links("nodes_truenodeids", "nodes_trueleafs");
  const std::vector<TreeLink> if_false = links("nodes_falsenodeids", "nodes_falseleafs");
  auto next_set = members.begin();
  for (size_t node = 0; node < modes.size(); ++node) {
    const auto mode = static_cast<TreeMode>(
        in_range(truncated<int64_t>(modes[node]), static_cast<int>(TreeMode::Leaf), "nodes_modes"));
    std::span<const double> values(&splits[node], 1);
    if (mode == TreeMode::Member) {
      require(next_set != members.end(), "its membership_values has no set for node {}", node);
      const auto end =
          std::find_if(next_set, members.end(), [](double x) { return std::isnan(x); });
      values = {next_set, end};
      next_set = end == members.end() ? end : end + 1;
    }
    grower.add_branch(node, mode, values, if_true[node], if_false[node]);
  }
  for (const int64_t root : attributes.integers("tree_roots")) {
    forest.roots.push_back(in_range(root, std::ssize(modes), "tree_roots"));
  }
  return std::move(forest);
}

}  // namespace ferrule::ops
