// The two kernels that every gpu::Stream has.
#pragma once

#include <vector>

#include "backends/gpu/device.h"
#include "backends/webgpu/kernel.h"

namespace ferrule::webgpu {

/// Its operands are the source and the target.
Kernel copy_kernel(const gpu::Copy& copy, bool is_float);

/// Fills `refs` with the memory of each operand.
Kernel picture_kernel(const gpu::PictureSampling& task, std::vector<gpu::Ref>& refs);

}  // namespace ferrule::webgpu
