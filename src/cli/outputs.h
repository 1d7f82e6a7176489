// Checks of the paths that the flags name, before any work is done.
#pragma once

#include "cli/arguments.h"
#include "ferrule/tools.h"

namespace ferrule::cli {

using Output = OutputType;

/// The files that the flags name for reading.
FilesRead files_read(const Arguments& arguments);
/// Throws if `output` is one of those.
void refuse_to_overwrite(const std::string& output, const Arguments& arguments);

/// Calls refuse_other_type() for each file that the flags name for writing. `type` is that of -o.
void check_outputs(const Arguments& arguments, Output type);

}  // namespace ferrule::cli
