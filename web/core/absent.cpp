// Answers for the parts of the library that the module leaves out.
#include "base/check.h"
#include "cuda/backend.h"
#include "engine/calibration/calibrate.h"

namespace ferrule::cuda {

const Precision* find_precision(std::string_view name) {
  static constexpr Precision kFloat32{"fp32", DataType::Float32, false, 0};
  return name == kFloat32.name ? &kFloat32 : nullptr;
}

std::shared_ptr<const runtime::Backend> make_backend(int /*card*/, const Precision& /*precision*/,
                                                     std::optional<size_t> /*workspace*/) {
  fail(ErrorKind::Device, "WebAssembly has no CUDA. Use the device \"cpu\"");
}

std::shared_ptr<Device> device_of(const runtime::Backend& /*backend*/) { return nullptr; }

}  // namespace ferrule::cuda

namespace ferrule::engine {

Decisions calibrate(const CalibrationTask& /*task*/, const Decisions& /*plain*/) {
  fail(ErrorKind::Unsupported, "WebAssembly cannot calibrate. Build the engine with the command");
}

}  // namespace ferrule::engine
