// Attention in one pass over the keys, a tile at a time. Each query keeps its largest score so far,
// and rescales its sums when that grows, so scores never reach global memory.
#include <mma.h>

#include "cuda/plugin/kernels/maths.h"

namespace ferrule::cuda {
namespace {

namespace wmma = nvcuda::wmma;

/// One matrix of a batch.
struct Matrix {
  FERRULE_DEVICE Matrix(const Attention::Matrices& all, const Position& head)
      : all(all), start(head.in(all.batch)) {}

  FERRULE_DEVICE bool exists() const { return all.batch.ref.data != nullptr; }
  FERRULE_DEVICE int32_t offset(int32_t row, int32_t column) const {
    return start + row * all.row_step + column * all.column_step;
  }
  FERRULE_DEVICE float at(int32_t row, int32_t column) const {
    return load_one(all.batch.ref, offset(row, column));
  }

  const Attention::Matrices& all;
  int32_t start;
};

struct Head {
  FERRULE_DEVICE Head(const Attention& work, const Position& head)
      : work(work),
        q(work.q, head),
        k(work.k, head),
        v(work.v, head),
        mask(work.mask, head),
        fill(work.fill, head),
        y(work.y, head) {}

  /// Whether both are there, and the mask does not hide the key from the query.
  FERRULE_DEVICE bool sees(int32_t query, int32_t key) const {
    return key < work.keys && query < work.queries &&
           !(work.hides && mask.at(query, key) == -INFINITY);
  }

  /// Whether a query gives zeros, as all keys are hidden from it.
  FERRULE_DEVICE bool is_blind(int32_t query) const {
    for (int32_t key = 0; key < work.keys; ++key) {
      if (sees(query, key)) return false;
    }
    return true;
  }

  /// The score of a product; minus infinity for a key that the query does not see.
  FERRULE_DEVICE float score(float product, int32_t query, int32_t key) const {
    if (!sees(query, key)) return -INFINITY;
    const float other = fill.exists() ? fill.at(query, key) : INFINITY;
    const float scaled = other == INFINITY ? product * work.scale : other;
    return mask.exists() ? scaled + mask.at(query, key) : scaled;
  }

  /// A sum of weights that is 0 or NaN stands for a row of weights that are all NaN. This is what
  /// such a row gives.
  FERRULE_DEVICE float fallback(int32_t query, float sum) const {
    return work.zero_nan || (sum == 0 && is_blind(query)) ? 0 : NAN;
  }

  const Attention& work;
  Matrix q;
  Matrix k;
  Matrix v;
  Matrix mask;
  Matrix fill;
  Matrix y;
};

/// One query's softmax so far. A NaN misses the maximum, but reaches the sum.
struct RunningSoftmax {
  /// Takes a tile's largest score, and returns the factor for all that has been summed before.
  FERRULE_DEVICE float raise(float tile_most) {
    const float before = most;
    most = fmaxf(most, tile_most);
    const float factor = weight(before);
    sum *= factor;
    return factor;
  }
  FERRULE_DEVICE float weight(float score) const {
    return expf(score - (most == -INFINITY ? 0 : most));
  }

  float most = -INFINITY;
  float sum = 0;  ///< Of this thread's weights.
};

/// For any types and depths. A warp takes a query, and each lane a key and then some columns.
__global__ void attend_plainly(const __grid_constant__ Attention work) {
  constexpr int kEach = Attention::kMostValueDepth / kWarp;
  const uint32_t number = blockIdx.x * (kBlock / kWarp) + threadIdx.x / kWarp;
  if (number >= work.batch.count * work.queries) return;
  const int32_t lane = threadIdx.x % kWarp;
  const int32_t query = number % work.queries;
  const Head head(work, Position(work.batch, number / work.queries));
  RunningSoftmax softmax;
  float sums[kEach] = {};
  for (int32_t first = 0; first < work.keys; first += kWarp) {
    const int32_t key = first + lane;
    float product = 0;
    for (int32_t i = 0; key < work.keys && i < work.depth; ++i) {
      product += head.q.at(query, i) * head.k.at(key, i);
    }
    const float score = head.score(product, query, key);
    const float factor = softmax.raise(across_warp(BinaryOp::Max, score));
    const float own = softmax.weight(score);
    softmax.sum += own;
#pragma unroll
    for (int c = 0; c < kEach; ++c) sums[c] *= factor;
    for (int32_t j = 0; j < kWarp && first + j < work.keys; ++j) {
      const float weight = __shfl_sync(kAllLanes, own, j);
      if (weight == 0 && !head.sees(query, first + j)) continue;
#pragma unroll
      for (int c = 0; c < kEach; ++c) {
        const int32_t column = c * kWarp + lane;
        if (column < work.value_depth) sums[c] += weight * head.v.at(first + j, column);
      }
    }
  }
  const float sum = across_warp(BinaryOp::Add, softmax.sum);
  const float fallback = head.fallback(query, sum);
#pragma unroll
  for (int c = 0; c < kEach; ++c) {
    const int32_t column = c * kWarp + lane;
    if (column >= work.value_depth) continue;
    store_one(work.y.batch.ref, head.y.offset(query, column), sum > 0 ? sums[c] / sum : fallback);
  }
}

constexpr int kTile = 16;  ///< The side of a tensor core's matrices.
constexpr int kWarps = 4;
constexpr int kQueries = kWarps * kTile;

/// The shared memory of a block. The extra columns spread a tile's rows over the banks.
template <class T, int kDepth>
struct Tiles {
  static constexpr int kKeys = kDepth > 64 ? 32 : 64;
  static constexpr int kRowStep = kDepth + 8;
  static constexpr int kWeightStep = kKeys + 8;
  static constexpr int kSumStep = kKeys + 4;

  /// The queries at first, and then keys followed by values.
  alignas(32) T rows[2 * kKeys * kRowStep];
  alignas(32) T weights[kWarps][kTile * kWeightStep];
  /// Scores, and then weighted values.
  alignas(32) float sums[kWarps][kTile * kSumStep];
  /// The first key of the latest tile whose values had an outlier.
  int32_t odd_tile;
};

/// A value that may not be finite in 16 bits, so that a weight of 0 would not hide it.
FERRULE_DEVICE bool is_outlier(float value) { return !(fabsf(value) <= 65504.0F); }

/// The whole block copies `count` rows from `first` on, with zeros beyond the matrix, and on
/// request in place of outliers. Returns whether this thread has dropped one.
template <class T, int kDepth>
FERRULE_DEVICE bool load_rows(const Matrix& from, int32_t first, int32_t count, int32_t rows,
                              int32_t columns, T* to, bool drops_outliers = false) {
  constexpr int kPacks = kDepth / kPack;
  bool has_dropped = false;
  for (int32_t i = threadIdx.x; i < count * kPacks; i += kWarps * kWarp) {
    const int32_t row = i / kPacks;
    const int32_t column = i % kPacks * kPack;
    Floats<kPack> pack = first + row < rows && column < columns
                             ? load<kPack>(from.all.batch.ref, from.offset(first + row, column))
                             : repeated<kPack>(0);
#pragma unroll
    for (int j = 0; j < kPack; ++j) {
      if (!drops_outliers || !is_outlier(pack.at[j])) continue;
      pack.at[j] = 0;
      has_dropped = true;
    }
    store_as<T>(to, row * Tiles<T, kDepth>::kRowStep + column, pack);
  }
  return has_dropped;
}

/// For rows of whole packs, no deeper than kDepth. A block takes 64 queries and a warp 16 of them.
/// Between the products, two neighbouring lanes share each query.
template <class T, int kDepth>
__global__ void __launch_bounds__(kWarps* kWarp)
    attend_on_tensor_cores(const __grid_constant__ Attention work) {
  using Shared = Tiles<T, kDepth>;
  using Left = wmma::fragment<wmma::matrix_a, kTile, kTile, kTile, T, wmma::row_major>;
  using Sum = wmma::fragment<wmma::accumulator, kTile, kTile, kTile, float>;
  constexpr int kKeys = Shared::kKeys;
  constexpr int kRowStep = Shared::kRowStep;
  /// The columns of the result that pass through `sums` at once.
  constexpr int kChunk = kDepth < kKeys ? kDepth : kKeys;
  // Bytes, because a __shared__ variable may have no constructor.
  __shared__ Pack<uint64_t, 4> memory[sizeof(Shared) / sizeof(Pack<uint64_t, 4>)];
  Shared& shared = *reinterpret_cast<Shared*>(memory);

  const uint32_t blocks = (work.queries + kQueries - 1) / kQueries;
  const Head head(work, Position(work.batch, blockIdx.x / blocks));
  const int32_t first_query = blockIdx.x % blocks * kQueries;
  const int32_t warp = threadIdx.x / kWarp;
  const int32_t row = threadIdx.x % kWarp / 2;
  const int32_t side = threadIdx.x % 2;
  const int32_t query = first_query + warp * kTile + row;
  T* const keys = shared.rows;
  T* const values = shared.rows + kKeys * kRowStep;
  T* const weights = shared.weights[warp];
  float* const sums = shared.sums[warp];
  // A lane has every other pack of its query's row.
  const auto own_pack = [&](int pack) { return (2 * pack + side) * kPack; };
  const auto own_sums = [&](int pack) {
    return load_as<float, kPack>(sums, row * Shared::kSumStep + own_pack(pack));
  };

  load_rows<T, kDepth>(head.q, first_query, kQueries, work.queries, work.depth, shared.rows);
  if (threadIdx.x == 0) shared.odd_tile = -1;
  __syncthreads();
  Left queries[kDepth / kTile];
#pragma unroll
  for (int d = 0; d < kDepth / kTile; ++d) {
    wmma::load_matrix_sync(queries[d], shared.rows + warp * kTile * kRowStep + d * kTile, kRowStep);
  }

  RunningSoftmax softmax;
  Floats<kPack> results[kDepth / (2 * kPack)] = {};
  for (int32_t first = 0; first < work.keys; first += kKeys) {
    __syncthreads();
    load_rows<T, kDepth>(head.k, first, kKeys, work.keys, work.depth, keys);
    if (load_rows<T, kDepth>(head.v, first, kKeys, work.keys, work.value_depth, values, work.hides))
      shared.odd_tile = first;
    __syncthreads();

#pragma unroll
    for (int key = 0; key < kKeys; key += kTile) {
      Sum sum;
      wmma::fill_fragment(sum, 0.0F);
#pragma unroll
      for (int d = 0; d < kDepth / kTile; ++d) {
        wmma::fragment<wmma::matrix_b, kTile, kTile, kTile, T, wmma::col_major> right;
        wmma::load_matrix_sync(right, keys + key * kRowStep + d * kTile, kRowStep);
        wmma::mma_sync(sum, queries[d], right, sum);
      }
      wmma::store_matrix_sync(sums + key, sum, Shared::kSumStep, wmma::mem_row_major);
    }
    __syncwarp();

    Floats<kPack> scores[kKeys / (2 * kPack)];
    float most = -INFINITY;
#pragma unroll
    for (int p = 0; p < kKeys / (2 * kPack); ++p) {
      scores[p] = own_sums(p);
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        scores[p].at[i] = head.score(scores[p].at[i], query, first + own_pack(p) + i);
        most = fmaxf(most, scores[p].at[i]);
      }
    }
    const float factor = softmax.raise(fmaxf(most, __shfl_xor_sync(kAllLanes, most, 1)));
#pragma unroll
    for (int p = 0; p < kKeys / (2 * kPack); ++p) {
#pragma unroll
      for (int i = 0; i < kPack; ++i)
        softmax.sum += scores[p].at[i] = softmax.weight(scores[p].at[i]);
      store_as<T>(weights, row * Shared::kWeightStep + own_pack(p), scores[p]);
    }

#pragma unroll
    for (int chunk = 0; chunk < kDepth; chunk += kChunk) {
      __syncwarp();
#pragma unroll
      for (int column = 0; column < kChunk; column += kTile) {
        Sum sum;
        wmma::fill_fragment(sum, 0.0F);
#pragma unroll
        for (int key = 0; key < kKeys; key += kTile) {
          Left left;
          wmma::fragment<wmma::matrix_b, kTile, kTile, kTile, T, wmma::row_major> right;
          wmma::load_matrix_sync(left, weights + key, Shared::kWeightStep);
          wmma::load_matrix_sync(right, values + key * kRowStep + chunk + column, kRowStep);
          wmma::mma_sync(sum, left, right, sum);
        }
        wmma::store_matrix_sync(sums + column, sum, Shared::kSumStep, wmma::mem_row_major);
      }
      __syncwarp();
#pragma unroll
      for (int p = 0; p < kChunk / (2 * kPack); ++p) {
        const Floats<kPack> more = own_sums(p);
        Floats<kPack>& result = results[chunk / (2 * kPack) + p];
#pragma unroll
        for (int i = 0; i < kPack; ++i) result.at[i] = result.at[i] * factor + more.at[i];
      }
    }

    // The outliers that this query sees are added one by one.
    for (int32_t key = 0; key < kKeys && shared.odd_tile == first; ++key) {
      if (!head.sees(query, first + key)) continue;
      const auto weight = static_cast<float>(weights[row * Shared::kWeightStep + key]);
#pragma unroll
      for (int p = 0; p < kDepth / (2 * kPack); ++p) {
        if (own_pack(p) >= work.value_depth) continue;
        const Floats<kPack> pack =
            load<kPack>(work.v.batch.ref, head.v.offset(first + key, own_pack(p)));
#pragma unroll
        for (int i = 0; i < kPack; ++i) {
          if (is_outlier(pack.at[i])) results[p].at[i] += weight * pack.at[i];
        }
      }
    }
  }

  const float sum = softmax.sum + __shfl_xor_sync(kAllLanes, softmax.sum, 1);
  const float fallback = query < work.queries ? head.fallback(query, sum) : 0;
#pragma unroll
  for (int p = 0; p < kDepth / (2 * kPack); ++p) {
    if (query >= work.queries || own_pack(p) >= work.value_depth) continue;
#pragma unroll
    for (int i = 0; i < kPack; ++i) results[p].at[i] = sum > 0 ? results[p].at[i] / sum : fallback;
    store(work.y.batch.ref, head.y.offset(query, own_pack(p)), results[p]);
  }
}

template <class T>
cudaError_t start_on_tensor_cores(const Attention& work, int depth, cudaStream_t stream) {
  const auto kernel = depth <= 32   ? attend_on_tensor_cores<T, 32>
                      : depth <= 64 ? attend_on_tensor_cores<T, 64>
                                    : attend_on_tensor_cores<T, 128>;
  return start_blocks(kernel, work, work.batch.count * ((work.queries + kQueries - 1) / kQueries),
                      kWarps * kWarp, stream);
}

}  // namespace

cudaError_t launch(const Attention& work, cudaStream_t stream) {
  const int depth = work.depth > work.value_depth ? work.depth : work.value_depth;
  bool suits = depth <= 128 && work.depth % kPack == 0 && work.value_depth % kPack == 0;
  for (const Attention::Matrices* each : {&work.q, &work.k, &work.v, &work.y}) {
    suits &= each->column_step == 1 && each->row_step % kPack == 0 &&
             starts_packs(each->batch, work.batch.rank);
  }
  if (suits && work.product_type == DataType::Float16) {
    return start_on_tensor_cores<__half>(work, depth, stream);
  }
  if (suits && work.product_type == DataType::BFloat16) {
    return start_on_tensor_cores<__nv_bfloat16>(work, depth, stream);
  }
  return start(attend_plainly, work, uint64_t{work.batch.count} * work.queries * kWarp, stream);
}

}  // namespace ferrule::cuda
