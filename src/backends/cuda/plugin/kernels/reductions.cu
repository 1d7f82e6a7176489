// Sums, minima and maxima along an axis.
#include "backends/cuda/plugin/kernels/maths.h"
#include "backends/cuda/plugin/kernels/teams.h"

namespace ferrule::cuda {
namespace {

/// The loads that a thread has in flight.
constexpr int kTermsAtOnce = 8;

FERRULE_DEVICE float neutral_for(BinaryOp op) {
  return op == BinaryOp::Add ? 0 : op == BinaryOp::Max ? -INFINITY : INFINITY;
}

/// As combined(), without the code of the operators that no reduction has.
template <int kWidth>
FERRULE_DEVICE Floats<kWidth> reduced(BinaryOp op, Floats<kWidth> a, const Floats<kWidth>& b) {
  if (op == BinaryOp::Add) return combined(BinaryOp::Add, a, b);
  return op == BinaryOp::Max ? combined(BinaryOp::Max, a, b) : combined(BinaryOp::Min, a, b);
}

/// Combines the packs at positions `first`, `first + step` and so on, of the `line`th part of the
/// tensor. They are at `column` of the inner axis.
template <class T, int kWidth>
FERRULE_DEVICE Floats<kWidth> reduce_share(const Reduce& work, uint32_t line, uint32_t column,
                                           uint32_t first, uint32_t step) {
  const Span& span = work.span;
  const uint32_t parts = divide_up(span.count, work.part);
  const uint32_t start = line / parts * span.count * span.inner + column;
  const uint32_t begin = line % parts * work.part;
  const uint32_t end = span.count - begin < work.part ? span.count : begin + work.part;
  const float neutral = neutral_for(work.op);
  Floats<kWidth> total = repeated<kWidth>(neutral);
  for (uint32_t at = begin + first; at < end; at += kTermsAtOnce * step) {
    Loaded<T, kWidth> terms[kTermsAtOnce];
#pragma unroll
    for (int i = 0; i < kTermsAtOnce; ++i) {
      terms[i] = Loaded<T, kWidth>(neutral);
      terms[i].load_if(at + i * step < end, work.x, start + (at + i * step) * span.inner);
    }
#pragma unroll
    for (const auto& term : terms) total = reduced(work.op, total, term.floats());
  }
  return total;
}

template <class T, int kWidth>
__global__ void __launch_bounds__(kLargestBlock)
    reduce_rows(const __grid_constant__ ForTeams<Reduce> task) {
  wait_for_inputs();
  const Reduce& work = task.work;
  const RowTeam team(task);
  const auto both = [&](Floats<1> a, Floats<1> b) { return reduced(work.op, a, b); };
  Floats<1> total{neutral_for(work.op)};
  if (team.exists) {
    const Floats<kWidth> totals =
        reduce_share<T, kWidth>(work, team.number, 0, team.member * kWidth, team.size * kWidth);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) total = both(total, {totals.at[i]});
  }
  total = team.combine(total, both);
  if (team.exists && team.member == 0) store_one(work.y, team.number, total.at[0] * work.scale);
}

struct ColumnReduction {
  Reduce work;
  uint32_t results;
  /// The threads that share the terms of one pack of results; a power of two.
  uint32_t shares;
};

/// Neighbouring threads take neighbouring results, and partial results are combined in shared
/// memory.
template <class T, int kWidth>
__global__ void reduce_columns(const __grid_constant__ ColumnReduction task) {
  wait_for_inputs();
  __shared__ Floats<kWidth> totals[kBlock];
  const Reduce& work = task.work;
  const uint32_t lanes = kBlock / task.shares;
  const uint32_t first = blockIdx.x * lanes * kWidth;
  const uint32_t own = first + threadIdx.x % lanes * kWidth;
  if (own < task.results) {
    totals[threadIdx.x] = reduce_share<T, kWidth>(
        work, own / work.span.inner, own % work.span.inner, threadIdx.x / lanes, task.shares);
  }
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < lanes * kWidth && first + i < task.results; i += kBlock) {
    Floats<1> total{neutral_for(work.op)};
#pragma unroll 8
    for (uint32_t share = 0; share < task.shares; ++share) {
      total = reduced(work.op, total, {totals[share * lanes + i / kWidth].at[i % kWidth]});
    }
    store_one(work.y, first + i, total.at[0] * work.scale);
  }
}

}  // namespace

cudaError_t launch(const Reduce& work, cudaStream_t stream) {
  const Span& span = work.span;
  const uint32_t results = span.outer * divide_up(span.count, work.part) * span.inner;
  const int width = span.inner == 1 ? pack_width({work.x}, {span.count, work.part})
                                    : pack_width({work.x}, {span.inner});
  return with_pack_type(work.x.type, width, [&]<class T, int kWidth>(Pack<T, kWidth>) {
    const uint32_t threads = divide_up(work.part, kTermsAtOnce);
    if (span.inner == 1) {
      return start_teams(reduce_rows<T, kWidth>, work, results, divide_up(threads, kWidth), stream);
    }
    const uint32_t shares = std::bit_ceil(std::min<uint32_t>(threads, kWarp));
    return start_blocks(reduce_columns<T, kWidth>, {work, results, shares},
                        divide_up(results, kBlock / shares * kWidth), kBlock, stream);
  });
}

}  // namespace ferrule::cuda
