// Gathering and resampling.
#include "backends/cuda/plugin/kernels/elements.h"

namespace ferrule::cuda {
namespace {

/// One of a gather's indices, with a negative one wrapped. An index out of range is reported as a
/// fault, and gives 0.
template <class Task>
FERRULE_DEVICE uint32_t checked_index(const Task& work, uint32_t which, int64_t size) {
  const int64_t index = load_whole(work.indices, which);
  if (index >= -size && index < size)
    return static_cast<uint32_t>(index < 0 ? index + size : index);
  // Threads may race here, but each of them writes a real fault.
  volatile Fault* fault = work.fault;
  fault->index = index;
  fault->size = size;
  __threadfence_system();
  fault->node = work.node;
  return 0;
}

__global__ void gather_elements(const __grid_constant__ GatherElements work) {
  wait_for_inputs();
  const uint32_t number = thread_number();
  if (number >= work.axes.count) return;
  const uint32_t source = Position(work.axes, number).in(work.data) +
                          checked_index(work, number, work.size) * work.step;
  move<1>(work.data.ref, source, work.output, number);
}

template <int kWidth>
__global__ void gather_runs(const __grid_constant__ Gather work) {
  wait_for_inputs();
  if (thread_number() >= work.outer * work.count * (work.inner / kWidth)) return;
  const uint32_t number = thread_number() * kWidth;
  const uint32_t run = number / work.inner;
  uint32_t row = 0;
  for (int axis = 0; axis < work.indexed.rank; ++axis) {
    const uint32_t size = work.indexed.sizes[axis];
    row = row * size + checked_index(work, run % work.count * work.indexed.rank + axis, size);
  }
  move<kWidth>(work.data,
               run / work.count * work.outer_step + row * work.inner + number % work.inner,
               work.output, number);
}

template <int kWidth>
__global__ void resample_axis(const __grid_constant__ Resample work) {
  wait_for_inputs();
  const Span& span = work.span;
  if (thread_number() >= span.outer * span.count * (span.inner / kWidth)) return;
  const uint32_t number = thread_number() * kWidth;
  const uint32_t line = number / span.inner;
  const uint32_t first_tap = line % span.count * work.width;
  const auto tap = [&](uint32_t t) {
    const uint32_t old_line = line / span.count * work.old_count + work.indices[first_tap + t];
    return load<kWidth>(work.x, old_line * span.inner + number % span.inner);
  };
  if (work.weights == nullptr) return store(work.y, number, tap(0));
  Floats<kWidth> sum = repeated<kWidth>(0);
  for (uint32_t t = 0; t < work.width; ++t) {
    if (work.weights[first_tap + t] == 0) continue;
    const Floats<kWidth> x = tap(t);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sum.at[i] += x.at[i] * work.weights[first_tap + t];
  }
  store(work.y, number, sum);
}

}  // namespace

cudaError_t launch(const Gather& work, cudaStream_t stream) {
  const uint32_t count = work.outer * work.count * work.inner;
  return work.inner % kPack == 0 && can_pack({work.data, work.output})
             ? start(gather_runs<kPack>, work, count / kPack, stream)
             : start(gather_runs<1>, work, count, stream);
}

cudaError_t launch(const GatherElements& work, cudaStream_t stream) {
  return start(gather_elements, work, work.axes.count, stream);
}

cudaError_t launch(const Resample& work, cudaStream_t stream) {
  const uint32_t count = work.span.outer * work.span.count * work.span.inner;
  return work.span.inner % kPack == 0 && can_pack({work.x, work.y})
             ? start(resample_axis<kPack>, work, count / kPack, stream)
             : start(resample_axis<1>, work, count, stream);
}

}  // namespace ferrule::cuda
