#pragma once

#include "cli/arguments.h"

namespace ferrule::cli {

/// `inspect --html`: writes one web page of the model's graph, shapes, fusions and steps.
void write_page(const Arguments& arguments);

}  // namespace ferrule::cli
