#pragma once

#include "runtime/plan.h"

namespace ferrule::runtime {

/// Fills in a new plan, as its constructor describes.
void bind_plan(Plan& plan, const Program& program, std::span<const ir::Fact> parameters,
               int threads, PlanReport* report, bool is_memory_free);

}  // namespace ferrule::runtime
