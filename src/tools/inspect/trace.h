#pragma once

#include <string>
#include <vector>

#include "runtime/report.h"

namespace ferrule::tools {

/// Writes timed steps in the Trace Event format, which Perfetto and Chrome open.
void write_trace(const std::vector<runtime::StepReport>& steps, const std::string& path);

}  // namespace ferrule::tools
