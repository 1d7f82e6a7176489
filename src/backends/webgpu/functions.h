// The WGSL functions that kernels share.
#pragma once

#include <string>

#include "backends/webgpu/kernel.h"
#include "base/activation.h"

namespace ferrule::webgpu {

/// Appends the definitions of those that the shader calls.
void add_library_functions(std::string& wgsl);

/// The expression for an activation of `x`, which is the name of an f32.
std::string activated(Kernel& kernel, const Activation& activation, std::string_view x);
/// The same for a binary operator.
std::string combined(BinaryOp op, std::string_view a, std::string_view b);

}  // namespace ferrule::webgpu
