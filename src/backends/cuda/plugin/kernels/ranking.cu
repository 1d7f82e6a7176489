// ArgMax, ArgMin and TopK.
#include "backends/cuda/plugin/kernels/ranking.h"

namespace ferrule::cuda {
namespace {

template <class T>
__global__ void __launch_bounds__(kLargestBlock)
    find_extremes(const __grid_constant__ ForTeams<ArgExtreme> task) {
  wait_for_inputs();
  using Order = decltype(order_of(T()));
  struct Candidate {
    Order order;
    Order tie;
  };
  const auto better = [](Candidate a, Candidate b) {
    return a.order > b.order || (a.order == b.order && a.tie > b.tie) ? a : b;
  };
  const ArgExtreme& work = task.work;
  const RowTeam team(task);
  const uint32_t flip = work.prefers_last ? 0 : ~0U;
  Candidate best{0, 0};
  if (team.exists) {
    for_each_element(
        static_cast<const T*>(work.x.data) + row_start(work.span, team.number), work.span.inner,
        team.member, work.span.count, team.size, [&](uint32_t index, T value) {
          const Order order = order_of(value);
          const bool is_nan = !std::is_integral_v<T> && ~order == 0;
          best = better(best, {work.wants_largest || is_nan ? order : ~order, index ^ flip});
        });
  }
  best = team.combine(best, better);
  if (team.exists && team.member == 0) {
    static_cast<int64_t*>(work.y.data)[team.number] = static_cast<uint32_t>(best.tie) ^ flip;
  }
}

/// One launch of a TopK. Its rows are those of the tensor or, for a T of uint64_t, the entries that
/// the launch before it left.
struct TopKRound {
  TopK work;
  const void* from;
  Span span;
  uint64_t* to;
  uint32_t to_count;  ///< For each row.
};

template <class T>
struct RankedRow {
  template <class Visit>
  FERRULE_DEVICE void for_each(const Visit& visit) const {
    const EntryFormat format(task.work.span.count);
    for_each_element(static_cast<const T*>(task.from) + row_start(task.span, row), task.span.inner,
                     first + threadIdx.x, end, blockDim.x, [&](uint32_t index, T value) {
                       if constexpr (std::is_same_v<T, uint64_t>) {
                         visit(value);
                       } else {
                         const uint32_t order = order_of(value);
                         visit(format.entry(task.work.wants_largest ? order : ~order, index));
                       }
                     });
  }

  const TopKRound& task;
  uint32_t row;
  uint32_t first;
  uint32_t end;
};

/// A block keeps the best k entries of one part of a row.
template <class T>
__global__ void __launch_bounds__(kMostRankers)
    shortlist_parts(const __grid_constant__ TopKRound task) {
  wait_for_inputs();
  const TopK& work = task.work;
  const uint32_t parts = divide_up(task.span.count, work.part);
  const uint32_t part = blockIdx.x % parts;
  const uint32_t first = part * work.part;
  const RankedRow<T> list{task, blockIdx.x / parts, first,
                          part + 1 == parts ? task.span.count : first + work.part};
  const uint64_t bound = list.end - first <= work.k ? 0 : bound_of_best(list, work.k);
  collect_entries(list, bound, UINT64_MAX, task.to + list.row * task.to_count + part * work.k,
                  work.k);
}

/// A block writes consecutive ranks of one row, one for each thread.
template <class T>
__global__ void __launch_bounds__(kMostRankers)
    write_ranks(const __grid_constant__ TopKRound task) {
  wait_for_inputs();
  __shared__ uint64_t entries[kMostRankers];
  const TopK& work = task.work;
  const uint32_t slices = divide_up(work.k, blockDim.x);
  const uint32_t first = blockIdx.x % slices * blockDim.x;
  const uint32_t count = work.k - first < blockDim.x ? work.k - first : blockDim.x;
  const RankedRow<T> list{task, blockIdx.x / slices, 0, task.span.count};
  const uint64_t high = first == 0 ? UINT64_MAX : bound_of_best(list, first) - 1;
  const uint64_t low = list.end - first <= blockDim.x ? 0 : bound_of_best(list, first + count);
  sort_entries(entries, collect_entries(list, low, high, entries, blockDim.x));
  if (threadIdx.x >= count) return;

  const Span& span = work.span;
  const uint32_t index = EntryFormat(span.count).index(entries[threadIdx.x]);
  const uint32_t target =
      row_start({span.outer, work.k, span.inner}, list.row) + (first + threadIdx.x) * span.inner;
  if (work.indices.data != nullptr) store_whole(work.indices, target, index);
  if (work.values.data != nullptr) {
    move<1>(work.x, row_start(span, list.row) + index * span.inner, work.values, target);
  }
}

template <class T>
cudaError_t start_ranking(TopKRound task, cudaStream_t stream) {
  const TopK& work = task.work;
  const uint32_t rows = work.span.outer * work.span.inner;
  const uint32_t count = task.span.count;
  const int threads = rankers_for(count);
  if (count <= work.part) {
    return start_blocks(write_ranks<T>, task, rows * divide_up(work.k, threads), threads, stream);
  }
  const uint32_t parts = divide_up(count, work.part);
  task.to_count = (parts - 1) * work.k + std::min(work.k, count - (parts - 1) * work.part);
  const cudaError_t status = start_blocks(shortlist_parts<T>, task, rows * parts, threads, stream);
  if (status != cudaSuccess) return status;
  return start_ranking<uint64_t>(
      {work, task.to, {rows, task.to_count, 1}, task.to + rows * task.to_count}, stream);
}

/// As with_float_type(), for numbers of up to 32 bits.
template <class Action>
cudaError_t with_short_type(DataType type, const Action& action) {
  if (type == DataType::Int32) return action(int32_t());
  return type == DataType::UInt8 ? action(uint8_t()) : with_float_type(type, action);
}

}  // namespace

cudaError_t launch(const ArgExtreme& work, cudaStream_t stream) {
  constexpr uint32_t kPerThread = 24;
  const auto start_for = [&]<class T>(T) {
    return start_teams(find_extremes<T>, work, work.span.outer * work.span.inner,
                       divide_up(work.span.count, kPerThread), stream);
  };
  return work.x.type == DataType::Int64 ? start_for(int64_t())
                                        : with_short_type(work.x.type, start_for);
}

cudaError_t launch(const TopK& work, cudaStream_t stream) {
  return with_short_type(work.x.type, [&]<class T>(T) {
    return start_ranking<T>({work, work.x.data, work.span, work.shortlists}, stream);
  });
}

}  // namespace ferrule::cuda
