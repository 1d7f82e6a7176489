// NonMaxSuppression and NonZero. Each block makes a list of positions, and a second launch joins
// the lists.
#include "backends/cuda/plugin/kernels/ranking.h"

namespace ferrule::cuda {
namespace {

/// Rounds exactly as image::Box does, so that the GPU keeps the same boxes as the CPU.
struct alignas(16) DeviceBox {
  FERRULE_DEVICE float area() const { return __fmul_rn(right - left, bottom - top); }

  /// A NaN among the edges makes an area NaN, and so the answer false.
  FERRULE_DEVICE bool covers(const DeviceBox& other, float most_overlap) const {
    const DeviceBox common{fmaxf(left, other.left), fmaxf(top, other.top),
                           fminf(right, other.right), fminf(bottom, other.bottom)};
    if (common.right <= common.left || common.bottom <= common.top) return false;
    return common.area() / (area() + other.area() - common.area()) > most_overlap;
  }

  float left;
  float top;
  float right;
  float bottom;
};

FERRULE_DEVICE DeviceBox load_box(const Suppress& work, uint32_t number) {
  const Floats<4> box = load<4>(work.boxes, number * 4);
  const auto [a, b, c, d] = box.at;
  if (work.is_centred) {
    const float across = __fmul_rn(c, 0.5F);
    const float down = __fmul_rn(d, 0.5F);
    return {a - across, b - down, a + across, b + down};
  }
  // These treat NaN as std::min and std::max do.
  return {d < b ? d : b, c < a ? c : a, b < d ? d : b, a < c ? c : a};
}

/// The boxes of one class that pass the score threshold and have not been processed yet.
template <class T>
struct Candidates {
  template <class Visit>
  FERRULE_DEVICE void for_each(const Visit& visit) const {
    const EntryFormat format(work.count);
    for_each_element(static_cast<const T*>(work.scores.data) + blockIdx.x * work.count, 1,
                     threadIdx.x, work.count, blockDim.x, [&](uint32_t index, T stored) {
                       const auto score = static_cast<float>(stored);
                       if (work.has_least_score ? !(score > work.least_score) : score != score)
                         return;
                       const uint64_t entry = format.entry(order_of(score), index);
                       if (entry <= best_left) visit(entry);
                     });
  }

  const Suppress& work;
  uint64_t best_left;
};

/// Which lanes of a warp keep their boxes, where `rivals` are the better lanes that cover this one.
/// Each turn settles at least one more lane, as in Zheng and others' Cluster-NMS.
FERRULE_DEVICE uint32_t surviving_lanes(bool is_alive, uint32_t rivals) {
  for (uint32_t lanes = 0;;) {
    const uint32_t next = __ballot_sync(kAllLanes, is_alive && (rivals & lanes) == 0);
    if (next == lanes) return lanes;
    lanes = next;
  }
}

/// Greedy suppression, with a block for each class of each image. It sorts only as many candidates
/// at a time as it has threads, since the best few usually give all the boxes that are wanted.
template <class T>
__global__ void __launch_bounds__(kMostRankers)
    suppress_boxes(const __grid_constant__ Suppress work) {
  wait_for_inputs();
  __shared__ uint64_t entries[kMostRankers];
  __shared__ DeviceBox boxes[kMostRankers];
  __shared__ uint32_t survivors[kMostRankers / kWarp];
  const Selection& lists = work.selection;
  uint32_t* kept = lists.members + blockIdx.x * lists.room;
  const uint32_t first_box = blockIdx.x / work.classes * work.count;
  const uint32_t lane = threadIdx.x % kWarp;
  const uint32_t warp = threadIdx.x / kWarp;
  Candidates<T> candidates{work, UINT64_MAX};
  uint32_t length = 0;
  for (bool has_more = true; has_more && length < lists.room;) {
    uint32_t count = collect_entries(candidates, 0, UINT64_MAX, entries, blockDim.x);
    has_more = count > blockDim.x;
    if (has_more) {
      const uint64_t bound = bound_of_best(candidates, blockDim.x * 3 / 4, blockDim.x / 4);
      count = collect_entries(candidates, bound, UINT64_MAX, entries, blockDim.x);
      candidates.best_left = bound - 1;
    }
    sort_entries(entries, count);
    bool is_alive = threadIdx.x < count;
    const uint32_t index = is_alive ? EntryFormat(work.count).index(entries[threadIdx.x]) : 0;
    const DeviceBox own = load_box(work, first_box + index);
    const auto is_covered_by = [&](uint32_t box) {
      return boxes[box].covers(own, work.most_overlap);
    };

    for (uint32_t first = 0; first < length; first += blockDim.x) {
      const uint32_t held = length - first < blockDim.x ? length - first : blockDim.x;
      if (threadIdx.x < held)
        boxes[threadIdx.x] = load_box(work, first_box + kept[first + threadIdx.x]);
      __syncthreads();
      if (is_alive) {
#pragma unroll 4
        for (uint32_t box = 0; box < held; ++box) is_alive &= !is_covered_by(box);
      }
      __syncthreads();
    }

    boxes[threadIdx.x] = own;
    __syncthreads();
    // The lanes of a warp whose boxes cover this thread's.
    const auto rivals_in = [&](uint32_t other_warp) {
      uint32_t lanes = 0;
#pragma unroll 8
      for (uint32_t i = 0; i < kWarp; ++i)
        lanes |= is_covered_by(other_warp * kWarp + i) ? 1U << i : 0;
      return lanes;
    };
    const uint32_t better_lanes = (1U << lane) - 1;
    const uint32_t own_rivals = is_alive ? rivals_in(warp) & better_lanes : 0;
    for (uint32_t turn = 0; turn * kWarp < count && length < lists.room; ++turn) {
      if (warp == turn) {
        const uint32_t lanes = surviving_lanes(is_alive, own_rivals);
        const uint32_t place = length + __popc(lanes & better_lanes);
        if ((lanes >> lane & 1) != 0 && place < lists.room) kept[place] = index;
        if (lane == 0) survivors[turn] = lanes;
      }
      const uint32_t rivals = warp > turn && is_alive ? rivals_in(turn) : 0;
      __syncthreads();
      is_alive &= (rivals & survivors[turn]) == 0;
      length += __popc(survivors[turn]);
    }
  }
  if (threadIdx.x == 0) lists.lengths[blockIdx.x] = length < lists.room ? length : lists.room;
}

__global__ void list_non_zeros(const __grid_constant__ NonZero work) {
  wait_for_inputs();
  __shared__ uint32_t of_warps[kBlock / kWarp];
  const Selection& lists = work.selection;
  const uint32_t start = blockIdx.x * lists.room;
  const uint32_t lane = threadIdx.x % kWarp;
  uint32_t length = 0;
  for (uint32_t first = 0; first < lists.room; first += kBlock) {
    const uint32_t index = first + threadIdx.x;
    const uint32_t at = start + index;
    const bool is_set =
        index < lists.room && at < lists.size &&
        (is_float(work.x.type) ? load_one(work.x, at) != 0 : load_whole(work.x, at) != 0);
    const uint32_t lanes = __ballot_sync(kAllLanes, is_set);
    if (lane == 0) of_warps[threadIdx.x / kWarp] = __popc(lanes);
    __syncthreads();
    for (uint32_t warp = 0; warp < kBlock / kWarp; ++warp) {
      if (is_set && warp == threadIdx.x / kWarp) {
        lists.members[start + length + __popc(lanes & ((1U << lane) - 1))] = index;
      }
      length += of_warps[warp];
    }
    __syncthreads();
  }
  if (threadIdx.x == 0) lists.lengths[blockIdx.x] = length;
}

struct ListJoin {
  Selection lists;
  uint32_t
      step;  ///< The distance between the starts of the input segments of two neighbouring lists.
};

/// A team moves one list to its place in the result, and zeroes as many entries at the end as that
/// list left unused.
__global__ void __launch_bounds__(kLargestBlock)
    join_lists(const __grid_constant__ ForTeams<ListJoin> task) {
  wait_for_inputs();
  struct Lengths {
    uint32_t before;
    uint32_t all;
  };
  const Selection& lists = task.work.lists;
  const RowTeam team(task);
  Lengths sums{0, 0};
  for_each_element(lists.lengths, 1, team.member, lists.count, team.size,
                   [&](uint32_t list, uint32_t length) {
                     sums = {sums.before + (list < team.number ? length : 0), sums.all + length};
                   });
  sums = team.combine(
      sums, [](Lengths a, Lengths b) { return Lengths{a.before + b.before, a.all + b.all}; });
  if (!team.exists) return;
  if (team.number == 0 && team.member == 0) *lists.total = sums.all;
  const uint32_t length = lists.lengths[team.number];
  const uint32_t start = team.number * lists.room;
  for (uint32_t i = team.member; i < lists.room && start + i < lists.size; i += team.size) {
    if (i < length) {
      lists.positions[sums.before + i] = team.number * task.work.step + lists.members[start + i];
    } else {
      lists.positions[sums.all + start - sums.before + i - length] = 0;
    }
  }
}

cudaError_t start_join(const Selection& lists, uint32_t step, cudaStream_t stream) {
  return start_teams(join_lists, {lists, step}, lists.count,
                     divide_up(std::max(lists.room, lists.count / 4), 2), stream);
}

__global__ void unravel_positions(const __grid_constant__ Unravel work) {
  wait_for_inputs();
  if (thread_number() >= work.count) return;
  const Position position(work.axes, static_cast<uint32_t>(work.positions[thread_number()]));
#pragma unroll
  for (int axis = 0; axis < kMostAxes; ++axis) {
    if (axis >= work.axes.rank) break;
    work.y[work.by_axis ? axis * work.count + thread_number()
                        : thread_number() * work.axes.rank + axis] = position.at[axis];
  }
}

}  // namespace

cudaError_t launch(const Suppress& work, cudaStream_t stream) {
  const cudaError_t status = with_float_type(work.scores.type, [&]<class T>(T) {
    return start_blocks(suppress_boxes<T>, work, work.selection.count, rankers_for(work.count),
                        stream);
  });
  return status == cudaSuccess ? start_join(work.selection, work.count, stream) : status;
}

cudaError_t launch(const NonZero& work, cudaStream_t stream) {
  const Selection& lists = work.selection;
  const cudaError_t status = start_blocks(list_non_zeros, work, lists.count, kBlock, stream);
  return status == cudaSuccess ? start_join(lists, lists.room, stream) : status;
}

cudaError_t launch(const Unravel& work, cudaStream_t stream) {
  return start(unravel_positions, work, work.count, stream);
}

}  // namespace ferrule::cuda
