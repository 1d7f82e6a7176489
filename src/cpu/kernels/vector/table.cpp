#include "cpu/kernels/vector/vectors.h"

#define FERRULE_QUOTE(name) #name
#define FERRULE_NAME(name) FERRULE_QUOTE(name)

namespace ferrule::cpu::FERRULE_TARGET {

constinit const Kernels kKernels{
    // Another architecture packs weights in its own way.
    .name = HWY_ARCH_X86    ? FERRULE_NAME(FERRULE_TARGET)
            : HWY_ARCH_WASM ? "wasm"
                            : "portable",
    .lanes = kLanes,
    .panel_width = kPanelWidth,
    .gemm = gemm,
    .row_times_rows = row_times_rows,
    .row_times_columns = row_times_columns,
    .depthwise = depthwise,
    .winograd_weights = winograd_weights,
    .winograd_input = winograd_input,
    .winograd_output = winograd_output,
    .activate = activate,
    .binary = binary,
    .softmax = softmax,
    .softmax_columns = softmax_columns,
    .normalize = normalize,
    .column_moments = column_moments,
    .grid_sum = grid_sum,
    .grid_max = grid_max,
    .sum = sum,
    .largest = largest,
    .blend = blend,
    .squared_distances = squared_distances,
    .tree_planes = tree_planes,
    .tree_sweep = tree_sweep,
    .copy = copy,
    .transpose = transpose,
    .sample_picture = sample_picture,
    .multiply_and_add = multiply_and_add,
};

}  // namespace ferrule::cpu::FERRULE_TARGET
