// Keeping true the types that a changed model states of its tensors.
#pragma once

#include <functional>
#include <string>

#include "tools/analysis.h"

namespace ferrule::tools {

/// Makes the types that an edited model states true again. Those that the edits cannot have
/// changed since `before` stay; so do those that can be confirmed. Of the rest, an output's is
/// corrected and any other dropped. `is_vouched_for` picks those that stay unless they are refuted.
void refresh_declarations(ir::Model& model, const Analysis& analysis, const ir::Model& before,
                          const std::function<bool(const std::string&)>& is_vouched_for = {});

/// A stated type, corrected by what was found. What is not confirmed is left open, unless the
/// statement `is_trusted`.
ir::Fact reconciled(const ir::Fact& stated, const ir::Fact& found, bool is_trusted);

/// Leaves only the declarations of tensors that are still there and are no weights.
void drop_idle_declarations(ir::Graph& graph);

}  // namespace ferrule::tools
