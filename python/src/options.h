// Python arguments as the options of builds and tools. Everything here needs the GIL.
#pragma once

#include "arrays.h"
#include "ferrule/engine.h"
#include "interrupts.h"

namespace ferrule::python {

Shapes to_shapes(const nb::dict& shapes);

/// The caller keeps the arguments alive. Either function may be None. A build polls `interrupts`
/// whenever it reports progress.
Callbacks to_callbacks(nb::handle notice, nb::handle progress, Interrupts& interrupts);

/// Inputs for a model that is not open yet. They are valid for as long as `lenders` is.
Values to_inputs(const nb::dict& inputs, Lenders& lenders);
std::vector<Values> to_samples(const nb::list& entries, Lenders& lenders);

}  // namespace ferrule::python
