// Stubs for the parts of the library that the WebAssembly module leaves out.
#include "base/check.h"
#include "engine/build/batched_samples.h"
#include "quantization/calibration/calibrate.h"

namespace {

[[noreturn]] void cannot_calibrate() {
  ferrule::fail(ferrule::ErrorKind::Unsupported,
                "WebAssembly cannot calibrate. Build the engine with the command");
}

}  // namespace

namespace ferrule::engine {

std::vector<Values> unbatched_samples(std::span<const Values> /*entries*/,
                                      const Signature& /*signature*/,
                                      const BuildOptions& /*options*/) {
  cannot_calibrate();
}

}  // namespace ferrule::engine

namespace ferrule::quantization {

Decisions calibrate(const CalibrationTask& /*task*/, const Decisions& /*defaults*/) {
  cannot_calibrate();
}

}  // namespace ferrule::quantization
