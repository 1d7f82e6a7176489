#pragma once

#include "engine/file/source.h"

namespace ferrule::tools {

/// Opens a model, and verifies an engine file's checksums. The files are mapped, so that a model
/// larger than the memory can be described too.
engine::Source open_and_check(const std::string& path);

}  // namespace ferrule::tools
