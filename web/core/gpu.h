// Tensors in a page's GPUBuffers. web/gpu defines these for the module with WebGPU, and web/cpu for
// the others, in which JavaScript never asks for them.
#pragma once

#include "core/values.h"
#include "ferrule/engine.h"

namespace ferrule::web {

/// The "buffer" in `json` is the number under which JavaScript keeps a GPUBuffer of "size" bytes.
Tensor tensor_in_buffer(DataType type, const Shape& shape, const Json& json);

/// Copies a tensor to a new GPUBuffer, which JavaScript may take until the next request.
Json copy_to_buffer(const Tensor& tensor);

/// Runs the context. `buffers` names the outputs that are to stay on the GPU, each with a buffer
/// as above, or with null for a new one. Returns their descriptions by name.
Json run_into_buffers(const Engine& engine, Context& context, const Json& buffers);

}  // namespace ferrule::web
