// The GPU back ends' names in the build for Windows, which has neither.
#include "backends/registry.h"

namespace ferrule::backends {
namespace {

Definition absent_gpu(std::string_view name, std::vector<Precision> precisions) {
  return {.name = name,
          .is_gpu = true,
          .precisions = std::move(precisions),
          .open = [](const Request& /*request*/) -> std::shared_ptr<const runtime::Backend> {
            fail(ErrorKind::Device,
                 "Ferrule for Windows has neither CUDA nor WebGPU. Use the device cpu, or Ferrule "
                 "for Linux");
          }};
}

const Registration kAbsentCuda(absent_gpu("cuda", {Precision::Fp32, Precision::Tf32,
                                                   Precision::Fp16, Precision::Bf16}));
const Registration kAbsentWebGpu(absent_gpu("webgpu",
                                            {Precision::Fp32, Precision::Fp16, Precision::Bf16}));

}  // namespace
}  // namespace ferrule::backends
