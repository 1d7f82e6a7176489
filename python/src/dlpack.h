// Tensors in a GPU's memory, through DLPack. Everything here needs the GIL.
#pragma once

#include <optional>

#include "arrays.h"

namespace ferrule::python {

struct DeviceTensor {
  /// It keeps the object's memory alive, and must be dropped under the GIL.
  Tensor tensor;
  int gpu_id;
};

/// Empty unless the object supports DLPack and reports a CUDA device.
std::optional<DeviceTensor> from_dlpack(nb::handle object);

/// An object that offers DLPack, and keeps the tensor alive.
nb::object to_dlpack(const Tensor& tensor, int gpu_id);

}  // namespace ferrule::python
