// What takes the place of web/gpu in the modules without WebGPU.
#include <cstdlib>

#include "core/gpu.h"

namespace ferrule::web {

Tensor tensor_in_buffer(DataType /*type*/, const Shape& /*shape*/, const Json& /*json*/) {
  std::abort();
}

Json copy_to_buffer(const Tensor& /*tensor*/) { std::abort(); }

Json run_into_buffers(const Engine& /*engine*/, Context& /*context*/, const Json& /*buffers*/) {
  std::abort();
}

}  // namespace ferrule::web
