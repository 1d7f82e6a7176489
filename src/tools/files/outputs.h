#pragma once

#include "ferrule/tools.h"

namespace ferrule::tools {

/// The checks that come before writing: refuse_other_type(), refuse_to_overwrite(), and that the
/// output is not a URL.
void guard_output(const std::string& output, OutputType type, const FilesRead& read);

}  // namespace ferrule::tools
