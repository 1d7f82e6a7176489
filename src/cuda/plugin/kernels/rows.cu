// Softmax, norms and reductions. A team of threads takes each row: a warp, or for a long row a
// block.
#include "cuda/plugin/kernels/maths.h"

namespace ferrule::cuda {
namespace {

constexpr uint32_t kLongRow = 2048;

template <int kTeam>
FERRULE_DEVICE uint32_t team_number() {
  return blockIdx.x * (kBlock / kTeam) + threadIdx.x / kTeam;
}

/// Combines one value from each thread of a team, and gives them all the result.
template <int kTeam>
FERRULE_DEVICE float across_team(BinaryOp op, float value) {
  value = across_warp(op, value);
  if constexpr (kTeam > kWarp) {
    __shared__ float of_warps[kTeam / kWarp];
    __syncthreads();  // The last call's values may still be being read.
    if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = value;
    __syncthreads();
    value = of_warps[0];
    for (int warp = 1; warp < kTeam / kWarp; ++warp) value = combined(op, value, of_warps[warp]);
  }
  return value;
}

FERRULE_DEVICE float neutral_for(BinaryOp op) {
  return op == BinaryOp::Add ? 0 : op == BinaryOp::Max ? -INFINITY : INFINITY;
}

/// One row, whose elements are `step` apart, as its team sees it.
template <int kTeam, int kWidth>
struct TeamRow {
  /// Calls visit(position in the row, offset in the tensor) for this thread's packs.
  template <class Visit>
  FERRULE_DEVICE void for_each(const Visit& visit) const {
    for (uint32_t i = threadIdx.x % kTeam * kWidth; i < count; i += kTeam * kWidth) {
      visit(i, start + i * step);
    }
  }

  /// Combines term(x) over the whole row.
  template <class Term>
  FERRULE_DEVICE float fold(BinaryOp op, const Term& term) const {
    float total = neutral_for(op);
    for_each([&](uint32_t, uint32_t offset) {
      const Floats<kWidth> values = load<kWidth>(x, offset);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) total = combined(op, total, term(values.at[i]));
    });
    return across_team<kTeam>(op, total);
  }

  Ref x;
  uint32_t start;
  uint32_t count;
  uint32_t step;
};

template <int kTeam, int kWidth>
__global__ void softmax_rows(const __grid_constant__ Softmax work) {
  wait_for_inputs();
  const auto [outer, count, inner] = work.span;
  const uint32_t number = team_number<kTeam>();
  if (number >= outer * inner) return;
  const TeamRow<kTeam, kWidth> row{work.x, number / inner * count * inner + number % inner, count,
                                   inner};
  const float most = row.fold(BinaryOp::Max, [](float x) { return x; });
  float norm = 0;
  if (work.takes_log) {
    // The ones are summed apart, so that a logarithm near 0 keeps its digits.
    const float ones = row.fold(BinaryOp::Add, [=](float x) { return x == most ? 1.0F : 0.0F; });
    norm = log1pf(ones - 1 + row.fold(BinaryOp::Add, [=](float x) {
      return x - most == 0 ? 0 : expf(x - most);
    }));
  } else {
    norm = 1 / row.fold(BinaryOp::Add, [=](float x) { return expf(x - most); });
  }
  row.for_each([&](uint32_t, uint32_t offset) {
    Floats<kWidth> values = load<kWidth>(work.x, offset);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const float shifted = values.at[i] - most;
      values.at[i] = work.takes_log ? shifted - norm : expf(shifted) * norm;
    }
    store(work.y, offset, values);
  });
}

template <int kTeam, int kWidth>
__global__ void normalize_rows(const __grid_constant__ Normalize work) {
  wait_for_inputs();
  const uint32_t number = team_number<kTeam>();
  if (number >= work.rows) return;
  const TeamRow<kTeam, kWidth> row{work.x, number * work.count, work.count, 1};
  const float share = 1.0F / static_cast<float>(work.count);
  // Sums are of differences from the first element, so that a large mean does not cancel.
  const float first = work.centres ? load_one(work.x, row.start) : 0;
  const float rest =
      work.centres ? share * row.fold(BinaryOp::Add, [=](float x) { return x - first; }) : 0;
  const float variance = share * row.fold(BinaryOp::Add, [=](float x) {
    const float centred = x - first - rest;
    return centred * centred;
  });
  const float factor = 1 / sqrtf(variance + work.epsilon);
  const uint32_t parameters = number % work.groups * (work.count / work.spread);
  row.for_each([&](uint32_t at, uint32_t offset) {
    const auto parameter = [&](const Ref& ref) {
      if (ref.data == nullptr) return repeated<kWidth>(0);
      return work.spread == 1 ? load<kWidth>(ref, parameters + at)
                              : repeated<kWidth>(load_one(ref, parameters + at / work.spread));
    };
    const Floats<kWidth> scale = parameter(work.scale);
    const Floats<kWidth> shift = parameter(work.shift);
    Floats<kWidth> values = load<kWidth>(work.x, offset);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      values.at[i] = (values.at[i] - first - rest) * factor * scale.at[i] + shift.at[i];
    }
    store(work.y, offset, values);
  });
}

template <int kTeam, int kWidth>
__global__ void reduce_rows(const __grid_constant__ Reduce work) {
  wait_for_inputs();
  const uint32_t number = team_number<kTeam>();
  if (number >= work.span.outer) return;
  const TeamRow<kTeam, kWidth> row{work.x, number * work.span.count, work.span.count, 1};
  const float total = row.fold(work.op, [](float x) { return x; });
  if (threadIdx.x % kTeam == 0) store_one(work.y, number, total * work.scale);
}

/// A block takes 32 neighbouring results, and each of its warps a share of their terms.
__global__ void reduce_columns(const __grid_constant__ Reduce work) {
  wait_for_inputs();
  constexpr int kShares = kBlock / kWarp;
  __shared__ float totals[kShares][kWarp];
  const auto [outer, count, inner] = work.span;
  const uint32_t lane = threadIdx.x % kWarp;
  const uint32_t share = threadIdx.x / kWarp;
  const uint32_t result = blockIdx.x * kWarp + lane;
  const bool exists = result < outer * inner;
  float total = neutral_for(work.op);
  for (uint32_t i = share; exists && i < count; i += kShares) {
    total = combined(work.op, total,
                     load_one(work.x, (result / inner * count + i) * inner + result % inner));
  }
  totals[share][lane] = total;
  __syncthreads();
  if (share != 0 || !exists) return;
  for (int other = 1; other < kShares; ++other)
    total = combined(work.op, total, totals[other][lane]);
  store_one(work.y, result, total * work.scale);
}

/// `kernels` are for a warp and for a block, each without and with packs.
template <class Task>
cudaError_t start_teams(std::initializer_list<void (*)(Task)> kernels, const Task& task,
                        uint64_t rows, uint32_t count, bool packs, cudaStream_t stream) {
  const bool is_long = count > kLongRow;
  return start(kernels.begin()[(is_long ? 2 : 0) + (packs && count % kPack == 0 ? 1 : 0)], task,
               rows * (is_long ? kBlock : kWarp), stream);
}

}  // namespace

cudaError_t launch(const Softmax& work, cudaStream_t stream) {
  const Span& span = work.span;
  return start_teams({softmax_rows<kWarp, 1>, softmax_rows<kWarp, kPack>, softmax_rows<kBlock, 1>,
                      softmax_rows<kBlock, kPack>},
                     work, span.outer * span.inner, span.count,
                     span.inner == 1 && can_pack({work.x, work.y}), stream);
}

cudaError_t launch(const Normalize& work, cudaStream_t stream) {
  return start_teams({normalize_rows<kWarp, 1>, normalize_rows<kWarp, kPack>,
                      normalize_rows<kBlock, 1>, normalize_rows<kBlock, kPack>},
                     work, work.rows, work.count,
                     (work.spread == 1 || work.spread % kPack == 0) &&
                         can_pack({work.x, work.scale, work.shift, work.y}),
                     stream);
}

cudaError_t launch(const Reduce& work, cudaStream_t stream) {
  const Span& span = work.span;
  if (span.inner > 1) {
    return start_blocks(reduce_columns, work, (span.outer * span.inner + kWarp - 1) / kWarp, kBlock,
                        stream);
  }
  return start_teams({reduce_rows<kWarp, 1>, reduce_rows<kWarp, kPack>, reduce_rows<kBlock, 1>,
                      reduce_rows<kBlock, kPack>},
                     work, span.outer, span.count, can_pack({work.x}), stream);
}

}  // namespace ferrule::cuda
