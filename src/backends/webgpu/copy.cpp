// Strided copies, which also pad and transpose.
#include <algorithm>

#include "backends/webgpu/stream_kernels.h"
#include "base/shapes.h"

namespace ferrule::webgpu {
namespace {

constexpr Source kCopySource{Source::Kind::Input};
constexpr Source kCopyTarget{Source::Kind::Output};

/// Goes through 32x32 tiles of workgroup memory, so that both the reads and the writes are
/// coalesced. The source is contiguous along `across`, and the target along the last axis.
Kernel transpose_kernel(const gpu::Copy& copy, int across) {
  constexpr int kSide = 32;
  const int down = copy.axes.rank - 1;
  Kernel kernel;
  kernel.read("x", kCopySource, reach(copy.axes, copy.from));
  kernel.write("y", kCopyTarget, reach(copy.axes, copy.to));
  gpu::Copy tiles = copy;
  int64_t count = 1;
  for (int axis = 0; axis <= down; ++axis) {
    if (axis == across || axis == down) {
      tiles.axes.sizes[axis] = ceil_div(copy.axes.sizes[axis], kSide);
      for (gpu::View* view : {&tiles.from, &tiles.to}) {
        view->steps[axis] = static_cast<int32_t>(int64_t{view->steps[axis]} * kSide);
      }
    }
    count *= tiles.axes.sizes[axis];
  }
  kernel.set("columns", copy.axes.sizes[across]);
  kernel.set("rows", copy.axes.sizes[down]);
  kernel.set("x_row", copy.from.steps[down]);
  kernel.set("y_column", copy.to.steps[across]);
  // A row of the tile has one spare element, so that a column lies in different banks.
  kernel.add(fill(R"(
var<workgroup> tile: array<f32, 32 * 33>;
fn run(i: u32, thread: u32) {
  $0
  let columns = p.columns - i$1 * 32u;
  let rows = p.rows - i$2 * 32u;
  let lane = thread % 32u;
  for (var row = thread / 32u; row < 32u; row += THREADS / 32u) {
    if (row < rows && lane < columns) { tile[row * 33u + lane] = x($3 + row * p.x_row + lane); }
  }
  workgroupBarrier();
  for (var column = thread / 32u; column < 32u; column += THREADS / 32u) {
    if (column < columns && lane < rows) {
      store_y($4 + column * p.y_column + lane, tile[lane * 33u + column]);
    }
  }
}
)",
                  {kernel.unravel(tiles.axes), std::to_string(across), std::to_string(down),
                   kernel.offset(tiles.axes, tiles.from), kernel.offset(tiles.axes, tiles.to)}));
  kernel.for_groups(count);
  return kernel;
}

Kernel padding_kernel(const gpu::Copy& copy) {
  const int last = copy.axes.rank - 1;
  const bool wide = is_wide(copy.axes, copy.from) && is_wide(copy.axes, copy.to) &&
                    (copy.first[last] | copy.last[last]) % 4 == 0;
  Kernel kernel;
  // The start wraps at 32 bits, as the kernel's arithmetic does.
  auto end = static_cast<uint32_t>(copy.from.start) + 1;
  std::string is_inside = "true";
  for (int axis = 0; axis <= last; ++axis) {
    end += (copy.last[axis] - 1) * static_cast<uint32_t>(copy.from.steps[axis]);
    is_inside += fill(" && i$0 - $1 < $2", {std::to_string(axis), kernel.whole(copy.first[axis]),
                                            kernel.whole(copy.last[axis] - copy.first[axis])});
  }
  kernel.read("x", kCopySource, static_cast<int32_t>(end), wide);
  kernel.write("y", kCopyTarget, reach(copy.axes, copy.to), wide);
  kernel.for_each(
      copy.axes.count, wide ? 4 : 1,
      fill("$0 var value = $1($2); if ($3) { value = x($4); } store_y($5, value);",
           {kernel.unravel(copy.axes), wide ? "vec4f" : "f32", kernel.real(copy.fill), is_inside,
            kernel.offset(copy.axes, copy.from), kernel.offset(copy.axes, copy.to)}));
  return kernel;
}

}  // namespace

Kernel copy_kernel(const gpu::Copy& copy, bool is_float) {
  if (copy.pads) return padding_kernel(copy);
  const gpu::Axes& axes = copy.axes;
  const int last = axes.rank - 1;
  // With a shorter side, most of a tile's threads would be idle.
  constexpr uint32_t kLeastSide = 8;
  for (int axis = 0; is_float && axis < last; ++axis) {
    if (copy.from.steps[axis] == 1 && copy.to.steps[last] == 1 && copy.from.steps[last] > 1 &&
        std::min(axes.sizes[axis], axes.sizes[last]) >= kLeastSide) {
      return transpose_kernel(copy, axis);
    }
  }
  const bool wide = is_float && is_wide(axes, copy.from) && is_wide(axes, copy.to);
  Kernel kernel;
  kernel.read("x", kCopySource, reach(axes, copy.from), wide);
  kernel.write("y", kCopyTarget, reach(axes, copy.to), wide);
  kernel.for_each(
      axes.count, wide ? 4 : 1,
      fill("$0 store_y($1, x($2));",
           {kernel.unravel(axes), kernel.offset(axes, copy.to), kernel.offset(axes, copy.from)}));
  return kernel;
}

}  // namespace ferrule::webgpu
