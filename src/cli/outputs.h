#pragma once

#include "cli/arguments.h"

namespace ferrule::cli {

/// Throws if `output` is a file that the command reads: a model, its weights, or an input. A
/// command that writes a model of the same kind `may_replace_model`.
void refuse_to_overwrite(const std::string& output, const Arguments& arguments,
                         bool may_replace_model = false);

}  // namespace ferrule::cli
