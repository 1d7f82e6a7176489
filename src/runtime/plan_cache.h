// The plans of a program for the shapes that it has seen lately.
#pragma once

#include <list>
#include <span>

#include "runtime/plan.h"

namespace ferrule::runtime {

class PlanCache {
 public:
  PlanCache(const Program& program, int threads, bool is_memory_free)
      : program_(program), threads_(threads), is_memory_free_(is_memory_free) {}

  /// The cached plan for these parameters and demands, or else a new one.
  Plan& find(std::span<const Value* const> parameters, std::span<const Demand> demands);
  /// A description of each step of that plan.
  std::vector<StepReport> describe(std::span<const Value* const> parameters,
                                   std::span<const Demand> demands) const;

 private:
  Plan bind(std::span<const Value* const> parameters, std::span<const Demand> demands,
            PlanReport* report) const;
  void drop_oldest();

  const Program& program_;
  int threads_;
  bool is_memory_free_;
  std::list<Plan> plans_;  ///< The most recently used first.
};

}  // namespace ferrule::runtime
