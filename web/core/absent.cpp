// Answers for the parts of the library that the module leaves out.
#include "base/check.h"
#include "engine/calibration/calibrate.h"

namespace ferrule::engine {

Decisions calibrate(const CalibrationTask& /*task*/, const Decisions& /*plain*/) {
  fail(ErrorKind::Unsupported, "WebAssembly cannot calibrate. Build the engine with the command");
}

}  // namespace ferrule::engine
