// The WGSL through which a kernel reads or writes one operand.
#pragma once

#include "backends/webgpu/kernel.h"

namespace ferrule::webgpu {

/// Declares the operand's bindings from number `binding` on, and the functions that Kernel::read()
/// or Kernel::write() promises.
std::string accessors(const Operand& operand, const BoundOperand& bound,
                      const Kernel::Target& target, size_t binding);

}  // namespace ferrule::webgpu
