// ferrule::build and ferrule::load, for a caller that reads or edits the model itself.
#pragma once

#include "engine/file/source.h"
#include "ferrule/engine.h"

namespace ferrule::engine {

Engine build_from(Source source, const BuildOptions& options);
Engine load_from(Source source, const LoadOptions& options);

}  // namespace ferrule::engine
