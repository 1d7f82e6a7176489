// Answers for the parts of the library that the module leaves out.
#include "backends/cuda/backend.h"
#include "base/check.h"
#include "engine/calibration/calibrate.h"

namespace ferrule::cuda {

std::shared_ptr<Device> device_of(const runtime::Backend& /*backend*/) { return nullptr; }

}  // namespace ferrule::cuda

namespace ferrule::engine {

Decisions calibrate(const CalibrationTask& /*task*/, const Decisions& /*plain*/) {
  fail(ErrorKind::Unsupported, "WebAssembly cannot calibrate. Build the engine with the command");
}

}  // namespace ferrule::engine
