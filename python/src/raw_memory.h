// Tensors that Python passes as raw pointers. Everything here needs the GIL.
#pragma once

#include "arrays.h"

namespace ferrule::python {

/// A view of what a tuple describes: the address, the dtype, the shape, and the number of the GPU
/// or else None.
Tensor view_memory(nb::handle memory, std::shared_ptr<const void> owner = {});

}  // namespace ferrule::python
