#include "ops/ml/forest.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/tensors.h"
#include "graph/constant.h"

namespace ferrule::ops {
namespace {

/// Calls visit(name, list) for each list of a forest.
template <class AnyForest, class Visit>
void for_each_list(AnyForest& forest, const Visit& visit) {
  visit("roots", forest.roots);
  visit("branches", forest.branches);
  visit("set_starts", forest.set_starts);
  visit("members", forest.members);
  visit("leaf_starts", forest.leaf_starts);
  visit("vote_targets", forest.vote_targets);
  visit("vote_weights", forest.vote_weights);
}

/// The element type in which a list of T is stored, chosen to give the list its alignment.
template <class T>
constexpr DataType kStoredAs = alignof(T) == 8 ? DataType::Int64 : DataType::Int32;

/// Sorts the branches topologically, parents first, and drops those that no root reaches.
void order_branches(GrowingForest& forest) {
  enum State : uint8_t { Unseen, Open, Done };
  std::vector<State> states(forest.branches.size(), Unseen);
  std::vector<TreeLink> finished;
  // Without recursion, as a tree may be one long chain.
  std::vector<TreeLink> stack = forest.roots;
  while (!stack.empty()) {
    const TreeLink link = stack.back();
    if (link >= 0 && states[link] == Unseen) {
      states[link] = Open;
      for (const TreeLink next : forest.branches[link].next) {
        require(next < 0 || states[next] != Open, "a node of its trees leads back to itself");
        stack.push_back(next);
      }
      continue;
    }
    stack.pop_back();
    if (link >= 0 && std::exchange(states[link], Done) == Open) finished.push_back(link);
  }
  std::ranges::reverse(finished);
  std::vector<TreeLink> numbers(forest.branches.size());
  for (size_t i = 0; i < finished.size(); ++i) numbers[finished[i]] = static_cast<TreeLink>(i);
  const auto renumber = [&](TreeLink& link) { link = link < 0 ? link : numbers[link]; };
  std::vector<Branch> ordered;
  ordered.reserve(finished.size());
  for (const TreeLink link : finished) {
    std::ranges::for_each(ordered.emplace_back(forest.branches[link]).next, renumber);
  }
  std::ranges::for_each(forest.roots, renumber);
  forest.branches = std::move(ordered);
}

bool are_starts(std::span<const int32_t> starts, size_t total) {
  return !starts.empty() && starts.front() == 0 && std::ranges::is_sorted(starts) &&
         static_cast<size_t>(starts.back()) == total;
}

}  // namespace

Variable* add_forest(Builder& add, Variable* x, GrowingForest forest) {
  order_branches(forest);
  ir::Attributes attributes{{"targets", forest.targets},
                            {"aggregate", static_cast<int64_t>(forest.aggregate)},
                            {"in_float64", int64_t{forest.type == DataType::Float64}}};
  for_each_list(forest, [&]<class T>(const char* name, const std::vector<T>& list) {
    const auto count = static_cast<int64_t>(list.size() * sizeof(T) / alignof(T));
    Tensor stored = uninitialized(kStoredAs<T>, {count});
    if (count > 0) std::memcpy(stored.raw_data(), list.data(), stored.byte_size());
    attributes.set(name, ir::make_constant(stored));
  });
  return add("ferrule::Forest", {x}, attributes);
}

std::span<const double> members_of(const Forest& forest, const Branch& branch) {
  const auto set = static_cast<size_t>(branch.threshold);
  return forest.members.first(forest.set_starts[set + 1]).subspan(forest.set_starts[set]);
}

ForestOperator::ForestOperator(const Node& node) {
  for_each_list(forest_, [&]<class T>(const char* name, std::span<const T>& list) {
    const Tensor& stored = lists_.emplace_back(node.attributes.tensor(name))->tensor();
    require(stored.type() == kStoredAs<T>, "its {} are damaged", name);
    list = {static_cast<const T*>(stored.raw_data()), stored.byte_size() / sizeof(T)};
  });
  forest_.targets = node.attributes.integer("targets");
  require(forest_.targets > 0 && forest_.targets <= INT32_MAX, "it cannot have {} targets",
          forest_.targets);
  const int64_t aggregate = node.attributes.integer("aggregate");
  require(aggregate >= 0 && aggregate <= static_cast<int>(Aggregate::Max),
          "there is no aggregate_function {}", aggregate);
  forest_.aggregate = static_cast<Aggregate>(aggregate);
  forest_.type = node.attributes.flag("in_float64") ? DataType::Float64 : DataType::Float32;
  check();
  for (const Branch& branch : forest_.branches) {
    features_ = std::max(features_, int64_t{branch.feature} + 1);
  }
}

void ForestOperator::check() const {
  const Forest& f = forest_;
  bool is_whole = are_starts(f.set_starts, f.members.size()) &&
                  are_starts(f.leaf_starts, f.vote_targets.size()) &&
                  f.vote_weights.size() == f.vote_targets.size();
  const auto leads_past = [&](TreeLink link, int64_t branch) {
    return link < 0 ? ~link < std::ssize(f.leaf_starts) - 1
                    : link > branch && link < std::ssize(f.branches);
  };
  for (const TreeLink root : f.roots) is_whole &= leads_past(root, -1);
  for (int64_t i = 0; i < std::ssize(f.branches); ++i) {
    const Branch& b = f.branches[i];
    const bool has_set = b.threshold >= 0 && b.threshold + 1 < std::ssize(f.set_starts);
    is_whole &= b.feature >= 0 && (b.passes_nan & ~1) == 0 && leads_past(b.next[0], i) &&
                leads_past(b.next[1], i) &&
                (b.test == Branch::Among ? has_set
                                         : (b.test == Branch::Above || b.test == Branch::AtLeast) &&
                                               !std::isnan(b.threshold));
  }
  for (const int32_t target : f.vote_targets) is_whole &= target >= 0 && target < f.targets;
  require(is_whole, "its trees are damaged");
}

void ForestOperator::infer(Inference& rule) const {
  const DataType type = rule.type(0);
  require(type == DataType::Float32 || type == DataType::Float64 || type == DataType::Undefined,
          "it needs float32 or float64, not {}", type);
  rule.set_type(0, forest_.type);
  const Dims& shape = rule.shape(0, 2);
  require(!shape[1].is_constant() || shape[1].value() >= features_,
          "its trees read {} features, but its input has {}", features_, shape[1]);
  rule.set_shape(0, {shape[0], forest_.targets});
}

int32_t ForestOperator::leaf_of(TreeLink link, const double* row) const {
  while (link >= 0) {
    const Branch& branch = forest_.branches[link];
    const double x = row[branch.feature];
    const bool passes = std::isnan(x)                  ? branch.passes_nan != 0
                        : branch.test == Branch::Above ? x > branch.threshold
                        : branch.test == Branch::AtLeast
                            ? x >= branch.threshold
                            : std::ranges::binary_search(members_of(forest_, branch), x);
    link = branch.next[passes];
  }
  return ~link;
}

void ForestOperator::run(Call& call) const {
  const Shape& shape = call.input(0).shape();
  const auto* x = call.read<double>(0);
  dispatch_real(forest_.type, [&]<class T>() {
    T* y = call.write<T>(0);
    std::fill_n(y, call.output(0).size(), start_of<T>(forest_));
    for (int64_t row = 0; row < shape[0]; ++row) {
      for (const TreeLink root : forest_.roots) {
        count_votes(forest_, leaf_of(root, x + row * shape[1]), y + row * forest_.targets);
      }
    }
    for (int64_t i = 0; i < call.output(0).size(); ++i) y[i] = finished(forest_, y[i]);
  });
}

const Registration kForestOperators{{"Forest", make<ForestOperator>, kNoTraits, kFusedDomain}};

}  // namespace ferrule::ops
