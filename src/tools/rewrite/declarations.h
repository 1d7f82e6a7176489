// Keeping a model's declared types (value_info and outputs) correct after edits.
#pragma once

#include <functional>
#include <string>

#include "tools/analysis.h"

namespace ferrule::tools {

/// Updates the declared types of an edited model. A declaration stays if the edits since `before`
/// cannot have affected it, or if shape inference confirms it. Otherwise an output's declaration is
/// corrected, and any other is dropped. Declarations that `is_vouched_for` selects stay unless
/// inference contradicts them.
void refresh_declarations(ir::Model& model, const Analysis& analysis, const ir::Model& before,
                          const std::function<bool(const std::string&)>& is_vouched_for = {});

/// A declared type, corrected by the inferred one. Whatever inference does not confirm becomes
/// unknown, unless `is_trusted`.
ir::Fact reconciled(const ir::Fact& stated, const ir::Fact& found, bool is_trusted);

/// Drops the declarations of weights, and of tensors that no longer exist.
void drop_idle_declarations(ir::Graph& graph);

}  // namespace ferrule::tools
