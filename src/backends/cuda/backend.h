// The back end for NVIDIA's GPUs.
#pragma once

#include <memory>

#include "backends/registry.h"

namespace ferrule::cuda {

class Device;

/// How far one step's result may be from the CPU's, as a share of its largest magnitude.
double tolerance(Precision precision);

/// Loads the plug-in and opens a device, or throws a Device error that says what is missing.
std::shared_ptr<const runtime::Backend> make_backend(const backends::Request& request);

/// The card of a back end; null if it is not this one.
std::shared_ptr<Device> device_of(const runtime::Backend& backend);

}  // namespace ferrule::cuda
