#pragma once

#include <memory>

#include "backends/gpu/backend.h"

namespace ferrule::gpu {

/// Makes the Offload through which one executor runs its plans on the device. The back end must
/// outlive it.
std::shared_ptr<runtime::Offload> make_session(const Backend& backend, ThreadPool& pool);

}  // namespace ferrule::gpu
