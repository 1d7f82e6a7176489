// TopK along the last axis. Most elements are only compared with the worst that is kept so far.
#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

/// A number that is smaller for an element that comes sooner. NaN is the largest element, the two
/// zeros are equal, and the index breaks ties.
uint64_t rank_key(float x, int64_t index, bool wants_largest) {
  const auto bits = std::bit_cast<uint32_t>(x == 0 ? 0.0F : x);
  const uint32_t rising = std::isnan(x) ? UINT32_MAX : (bits >> 31) != 0 ? ~bits : bits | 1U << 31;
  return uint64_t{wants_largest ? ~rising : rising} << 32 | static_cast<uint32_t>(index);
}

/// Leaves the first `count` of the row, in order, at the start of `keys`, which has room for
/// `room` > `count` of them.
void rank_row(const float* x, int64_t size, int64_t count, bool wants_largest, uint64_t* keys,
              int64_t room) {
  const float sign = wants_largest ? 1 : -1;
  // Comparisons with NaN fail, so nothing is passed over at first.
  float worst = NAN;
  int64_t kept = 0;
  for (int64_t i = 0; i < size; ++i) {
    if (sign * x[i] <= worst) continue;
    keys[kept++] = rank_key(x[i], i, wants_largest);
    if (kept < room) continue;
    std::nth_element(keys, keys + count - 1, keys + kept);
    kept = count;
    worst = sign * x[static_cast<uint32_t>(keys[count - 1])];
  }
  std::nth_element(keys, keys + count - 1, keys + kept);
  std::sort(keys, keys + count);
}

}  // namespace

StepPtr bind_top_k(const Binding& binding, const Kernels& /*kernels*/) {
  const ir::Attributes& attributes = binding.node.attributes;
  const Shape shape = binding.input_shape(0);
  const size_t axis = normalize_axis(attributes.integer("axis", -1), shape.size());
  const int64_t size = shape[axis];
  if (product(shape, axis + 1, shape.size()) != 1 || size > INT32_MAX || !binding.rule.wants(1)) {
    return nullptr;
  }
  const int64_t count = binding.output_shape()[axis];
  const int64_t room = std::min(2 * count + 16, size + 1);
  const bool wants_largest = attributes.flag("largest", true);
  return make_step(
      {"top_k", float_bytes(2 * room * binding.threads)},
      [=, rows = product(shape, 0, axis)](const Launch& launch) {
        launch.team.for_ranges(
            rows, kElementsPerTask / 4 / size, [&](int64_t row, int64_t last, int thread) {
              uint64_t* keys = reinterpret_cast<uint64_t*>(launch.scratch) + thread * room;
              for (; row < last; ++row) {
                const float* x = launch.input(0) + row * size;
                rank_row(x, size, count, wants_largest, keys, room);
                for (int64_t i = 0; i < count; ++i) {
                  const auto index = static_cast<uint32_t>(keys[i]);
                  launch.output()[row * count + i] = x[index];
                  launch.output<int64_t>(1)[row * count + i] = index;
                }
              }
            });
      });
}

}  // namespace ferrule::cpu
