#pragma once

#include "ferrule/tools.h"

namespace ferrule::tools {

/// Both checks that come before writing: refuse_other_type() and refuse_to_overwrite().
void guard_output(const std::string& output, OutputType type, const FilesRead& read);

}  // namespace ferrule::tools
