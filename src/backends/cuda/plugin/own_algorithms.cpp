// Our own kernels as algorithms, and which of them are worth timing.
#include <algorithm>

#include "backends/cuda/plugin/kernels/algorithms.h"
#include "backends/cuda/plugin/libraries.h"

namespace ferrule::cuda {
namespace {

template <class Task>
void launch_on(gpu::Stream& any_stream, const Task& work) {
  const auto& stream = static_cast<CudaStream&>(any_stream);
  const DeviceGuard on(stream.ordinal());
  check(launch(work, stream.native()), "starting a kernel");
}

struct OwnAttention final : Algorithm {
  explicit OwnAttention(const Attention& attention) : work(attention) {}

  bool run(gpu::Stream& stream, const Operands& operands) override {
    size_t input = 0;
    for (Attention::Matrices* each : {&work.q, &work.k, &work.v, &work.mask, &work.fill}) {
      each->batch.ref.data = operands.inputs.at(input++);
    }
    work.y.batch.ref.data = operands.result;
    launch_on(stream, work);
    return true;
  }

  Attention work;
};

struct OwnGemm final : Algorithm {
  explicit OwnGemm(const ImplicitGemm& gemm) : work(gemm) {}

  bool run(gpu::Stream& stream, const Operands& operands) override {
    work.operands = operands;
    launch_on(stream, work);
    return true;
  }

  ImplicitGemm work;
};

int device_attribute(cudaDeviceAttr attribute, int ordinal) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, ordinal), "starting");
  return value;
}

/// A rough estimate of the cycles that a launch takes, used only to rank the choices.
double estimated_cycles(const Arithmetic& arithmetic, const GemmTile& tile, int64_t blocks,
                        int64_t steps, int processors) {
  constexpr double kBytesPerCycle = 48;
  constexpr double kCyclesOfEachStep = 60;
  constexpr double kCyclesOfEachBlock = 600;
  const double multiply_adds_per_cycle =
      arithmetic.uses_tensor_cores() ? 3072.0 / arithmetic.element_bytes() : 100;
  const double step = std::max((tile.rows + tile.columns) * GemmTile::kStepBytes / kBytesPerCycle,
                               1.0 * tile.rows * tile.columns * GemmTile::kStepBytes /
                                   arithmetic.element_bytes() / multiply_adds_per_cycle);
  const int64_t waves = (blocks - 1) / processors + 1;
  return static_cast<double>(waves) *
         (static_cast<double>(steps) * (step + kCyclesOfEachStep) + kCyclesOfEachBlock);
}

Algorithms implicit_gemms(const Convolution& conv, int ordinal, size_t most_workspace) {
  constexpr size_t kWorthTiming = 10;
  constexpr double kCyclesOfSplitting = 3000;
  const Window& w = conv.window;
  const int bytes = conv.arithmetic.element_bytes();
  if (conv.groups != 1 || w.channels * bytes % 8 != 0) return {};
  const int processors = device_attribute(cudaDevAttrMultiProcessorCount, ordinal);
  const int shared_bytes = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, ordinal);
  const int64_t rows = int64_t{w.images} * w.output[0] * w.output[1];
  const int64_t steps =
      (int64_t{w.kernel[0]} * w.kernel[1] * w.channels * bytes - 1) / GemmTile::kStepBytes + 1;

  std::multimap<double, std::unique_ptr<Algorithm>> by_cycles;
  for (size_t index = 0; index < kGemmTiles.size(); ++index) {
    const GemmTile& tile = kGemmTiles.at(index);
    if (tile.shared_bytes() > shared_bytes) continue;
    const int64_t tiles = ((rows - 1) / tile.rows + 1) * ((conv.filters - 1) / tile.columns + 1);
    for (const int splits : {1, 2, 3, 4, 6, 8, 12, 16}) {
      const size_t workspace = splits == 1 ? 0 : splits * rows * conv.filters * sizeof(float);
      if (splits > 1 &&
          (tiles * splits > 4 * processors || steps < 2 * splits || workspace > most_workspace)) {
        break;
      }
      auto algorithm = std::make_unique<OwnGemm>(ImplicitGemm{conv, {}, index, splits});
      algorithm->workspace_bytes = workspace;
      by_cycles.emplace(estimated_cycles(conv.arithmetic, tile, tiles * splits,
                                         (steps - 1) / splits + 1, processors) +
                            (splits == 1 ? 0 : kCyclesOfSplitting),
                        std::move(algorithm));
    }
  }
  Algorithms algorithms;
  for (auto& [cycles, algorithm] : by_cycles) {
    // Algorithms that need no workspace are always kept, as a fallback for when a library refuses.
    if (algorithms.size() < kWorthTiming || algorithm->workspace_bytes == 0) {
      algorithms.push_back(std::move(algorithm));
    }
  }
  return algorithms;
}

}  // namespace

Algorithms own_algorithms(const Problem& problem, int ordinal, size_t most_workspace) {
  if (const auto* conv = std::get_if<Convolution>(&problem)) {
    return implicit_gemms(*conv, ordinal, most_workspace);
  }
  if (const auto* gemm = std::get_if<Gemm>(&problem)) {
    if (gemm->batch != 1 || !gemm->b_is_transposed) return {};
    const Window pixels{static_cast<int32_t>(gemm->rows),
                        static_cast<int32_t>(gemm->depth),
                        {1, 1},
                        {1, 1},
                        {1, 1},
                        {1, 1},
                        {1, 1}};
    return implicit_gemms({gemm->arithmetic, pixels, static_cast<int32_t>(gemm->columns), 1},
                          ordinal, most_workspace);
  }
  Algorithms algorithms;
  algorithms.push_back(std::make_unique<OwnAttention>(std::get<Attention>(problem)));
  return algorithms;
}

}  // namespace ferrule::cuda
