#pragma once

#include "engine/file/source.h"

namespace ferrule::tools {

/// Verifies every checksum, if the source is an engine file.
void check_engine_file(const engine::Source& source);

}  // namespace ferrule::tools
