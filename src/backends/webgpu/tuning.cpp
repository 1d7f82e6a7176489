// Choosing, by timing, the tile of each GEMM and convolution.
#include "backends/gpu/tuning.h"

#include <chrono>
#include <cmath>

#include "backends/webgpu/steps/gemm.h"
#include "backends/webgpu/stream.h"

namespace ferrule::webgpu {
namespace {

using TuningClock = std::chrono::steady_clock;

/// Times the tiles on operands of zeros, the likeliest first, until the deadline.
size_t fastest_tile(const GemmStep& step, Device& device, Stream& stream,
                    TuningClock::time_point deadline) {
  std::vector<std::shared_ptr<gpu::Buffer>> buffers;
  std::vector<gpu::Ref> refs;
  for (const Operand& operand : step.operands()) {
    const DataType type = step.type_of(operand);
    buffers.push_back(device.allocate(static_cast<size_t>(operand.count) * element_size(type)));
    refs.push_back({{buffers.back().get()}, type});
  }
  const std::vector<size_t> tiles = step.tiles();
  size_t best = tiles[0];
  double least = HUGE_VAL;
  for (const size_t tile : tiles) {
    if (TuningClock::now() > deadline) break;
    const Kernel kernel = step.kernel_with(tile);
    const double seconds = stream.time([&] { stream.dispatch(kernel, refs); });
    if (seconds >= least) continue;
    least = seconds;
    best = tile;
  }
  return best;
}

}  // namespace

void tune_graph(ir::Graph& graph, const Backend& backend, const runtime::LowerOptions& options) {
  constexpr double kMostSeconds = 1e6;
  const auto deadline =
      TuningClock::now() +
      std::chrono::microseconds(std::llround(std::min(options.tuning_seconds, kMostSeconds) * 1e6));
  Stream stream(backend.webgpu_device());
  std::map<std::string, size_t> known;
  gpu::tune_steps(graph, backend, options, [&](ir::Node& node, const gpu::DeviceStep& tunable) {
    const auto& step = static_cast<const GemmStep&>(tunable);
    const std::string key = step.key();
    if (!known.contains(key)) {
      if (TuningClock::now() > deadline) return;
      known[key] = fastest_tile(step, backend.webgpu_device(), stream, deadline);
    }
    node.attributes.set(kTunedGemm, key);
    node.attributes.set(kTunedTile, static_cast<int64_t>(known[key]));
  });
}

}  // namespace ferrule::webgpu
