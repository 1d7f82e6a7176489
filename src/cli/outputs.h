// Checks of the paths that the flags name, before any work is done.
#pragma once

#include "cli/arguments.h"
#include "ferrule/tools.h"

namespace ferrule::cli {

using Output = OutputType;

/// The files that the flags name for reading.
FilesRead files_read(const Arguments& arguments);
/// Throws if `output` is one of files_read().
void refuse_to_overwrite(const std::string& output, const Arguments& arguments);

/// Calls refuse_other_type() for each output file in the flags. `type` is the type of the -o file.
void check_outputs(const Arguments& arguments, Output type);

}  // namespace ferrule::cli
