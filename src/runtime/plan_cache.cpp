#include "runtime/plan_cache.h"

#include <algorithm>

#include "base/data_type.h"

namespace ferrule::runtime {
namespace {

constexpr size_t kMostPlans = 64;

/// Replaces the length of a cache, or of a padding mask, by a symbol.
void free_length(ir::Fact& fact, size_t parameter) {
  if (!fact.is_concrete() || fact.type == DataType::String) return;
  ir::Dims& shape = *fact.shape;
  if (is_floating(fact.type) ? shape.size() != 4 : shape.size() < 2) return;
  shape[shape.size() - (is_floating(fact.type) ? 2 : 1)] =
      ir::Dim::symbol(fmt::format("length_of_input_{}", parameter));
}

}  // namespace

Plan& PlanCache::find(std::span<const Value* const> parameters, std::span<const Demand> demands) {
  const auto found = std::ranges::find_if(plans_, [&](const Plan& plan) {
    return !plan.is_too_large && plan.accepts(parameters, demands);
  });
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
  } else {
    plans_.push_front(bind(parameters, demands, nullptr));
    if (plans_.size() > kMostPlans) drop_oldest();
  }
  return plans_.front();
}

std::vector<StepReport> PlanCache::describe(std::span<const Value* const> parameters,
                                            std::span<const Demand> demands) const {
  PlanReport report;
  bind(parameters, demands, &report);
  return std::move(report.steps);
}

Plan PlanCache::bind(std::span<const Value* const> parameters, std::span<const Demand> demands,
                     PlanReport* report) const {
  // Tensors of a free size lie outside the arena, which can take more than a build has checked.
  const bool frees_lengths = is_memory_free_ || std::ranges::count(demands, Demand::Cache) > 0;
  std::vector<ir::Fact> facts;
  facts.reserve(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    facts.push_back(ir::Fact::of(*parameters[i]));
    if (frees_lengths && program_.uses().at(i).has_free_length) free_length(facts.back(), i);
  }
  return {program_, facts, threads_, report, is_memory_free_, demands};
}

/// Skips any plan that the Offload still refers to, as it does when a caller's CUDA graph uses the
/// plan.
void PlanCache::drop_oldest() {
  for (auto plan = std::prev(plans_.end()); plan != plans_.begin(); --plan) {
    if (plan->offloaded.use_count() > 1) continue;
    plans_.erase(plan);
    return;
  }
}

}  // namespace ferrule::runtime
