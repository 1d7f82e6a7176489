#pragma once

#include "cli/arguments.h"
#include "ferrule/stream.h"

namespace ferrule::cli {

/// What `ferrule stream` does before it starts: checks the file `arguments.model`, opens its
/// models, and adds and connects its stages.
void assemble_pipeline(const Arguments& arguments, stream::Pipeline& pipeline);

}  // namespace ferrule::cli
