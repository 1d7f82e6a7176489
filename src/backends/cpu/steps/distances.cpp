#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/steps.h"

namespace ferrule::cpu {

StepPtr bind_distances(const Binding& binding, const Kernels& kernels) {
  const int64_t rows = binding.output_shape()[0];
  const int64_t columns = binding.output_shape()[1];
  const int64_t depth = binding.input_shape(0)[1];
  if (depth == 0 || rows * columns == 0) return nullptr;
  const bool takes_root = binding.node.attributes.text("metric", "") == "euclidean";
  // This many rows of the second input stay in the L1 cache while a task goes through all its rows
  // of the first.
  const int64_t band = std::max<int64_t>(4096 / depth, 8);
  return make_step({"distances"}, [=, &kernels](const Launch& launch) {
    const int64_t grain = 8 * kElementsPerTask / (columns * depth);
    launch.team.for_ranges(rows, grain, [&](int64_t first, int64_t last, int) {
      for (int64_t column = 0; column < columns; column += band) {
        const int64_t count = std::min(band, columns - column);
        for (int64_t row = first; row < last; ++row) {
          float* y = launch.output() + row * columns + column;
          kernels.squared_distances(launch.input(0) + row * depth, launch.input(1) + column * depth,
                                    depth, count, y);
          if (takes_root) kernels.activate({Activation::Kind::Sqrt}, y, y, count);
        }
      }
    });
  });
}

}  // namespace ferrule::cpu
