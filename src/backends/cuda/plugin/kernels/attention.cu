// Attention as in FlashAttention-2 (Dao, 2023). A block takes 64 queries and passes over the keys
// 64 at a time. Each query keeps its largest score so far, and rescales its sums when that grows,
// so scores never leave the registers. Heads that are deeper than a tile take several rounds for
// their scores, and several blocks for their values.
#include <cstring>

#include "backends/cuda/plugin/kernels/algorithms.h"
#include "backends/cuda/plugin/kernels/tiles.h"

namespace ferrule::cuda {
namespace {

/// The queries of a block, and the keys of a round.
constexpr int kSide = 64;
constexpr int kAttentionThreads = kSide / 16 * kWarp;
constexpr int kTileBytes = kSide * kRowBytes;

/// A lane's numbers for 16 queries and kSide keys, where multiply_slice() leaves them.
using Scores = float[kSide / 8][4];

struct AttentionWork : Attention {
  /// For q, k and v, whether their rows can be copied 16 bytes at a time, as they are.
  bool is_copied[3];
  bool mask_has_pairs;
  bool y_has_pairs;
};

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

FERRULE_DEVICE int32_t at_most(int32_t number, int32_t most) {
  return number < most ? number : most;
}

/// Calls visit(row, chunk, its offset) for this thread's chunks of kTiles tiles side by side.
template <int kTiles, class Visit>
FERRULE_DEVICE void for_own_chunks(const Visit& visit) {
  constexpr int kChunks = kTiles * kRowChunks;
  const int32_t chunk = threadIdx.x % kChunks;
#pragma unroll 4
  for (int32_t row = threadIdx.x / kChunks; row < kSide; row += kAttentionThreads / kChunks) {
    visit(row, chunk, chunk / kRowChunks * kTileBytes + chunk_offset(row, chunk % kRowChunks));
  }
}

/// For rows of another type or layout than the tile's.
template <class S>
FERRULE_OUT_OF_LINE void convert_chunk(Matrix from, int32_t row, int32_t column, int32_t count,
                                       S* to) {
#pragma unroll
  for (int i = 0; i < kChunkBytes / sizeof(S); ++i) {
    to[i] = static_cast<S>(i < count ? from.at(row, column + i) : 0.0F);
  }
}

/// Starts to fill tiles from a corner of a matrix, with zeros beyond its rows and columns.
template <class S, int kTiles>
FERRULE_DEVICE void load_tiles(const Matrix& from, bool is_copied, int32_t first_row, int32_t rows,
                               int32_t first_column, int32_t columns, char* to) {
  for_own_chunks<kTiles>([&](int32_t down, int32_t chunk, int32_t offset) {
    const int32_t row = first_row + down;
    const int32_t column = first_column + chunk * (kChunkBytes / sizeof(S));
    const bool exists = row < rows && column < columns;
    if (is_copied) {
      const S* elements = static_cast<const S*>(from.all.batch.ref.data);
      copy_async<kChunkBytes>(to + offset, elements + (exists ? from.offset(row, column) : 0),
                              exists);
    } else {
      convert_chunk(from, row, column, exists ? columns - column : 0,
                    reinterpret_cast<S*>(to + offset));
    }
  });
}

/// Scales the elements that this thread loaded.
template <class S, int kTiles>
FERRULE_DEVICE void scale_tiles(char* tiles, float factor) {
  using Chunk = Pack<S, kChunkBytes / sizeof(S)>;
  for_own_chunks<kTiles>([&](int32_t, int32_t, int32_t offset) {
    Chunk chunk = *reinterpret_cast<Chunk*>(tiles + offset);
#pragma unroll
    for (S& value : chunk.at) value = static_cast<S>(static_cast<float>(value) * factor);
    *reinterpret_cast<Chunk*>(tiles + offset) = chunk;
  });
}

/// An outlier is an infinite or NaN value. Multiplying it by a weight of 0 gives NaN, so a mask
/// alone would not hide it.
template <class T>
FERRULE_DEVICE bool is_outlier(Stored<T> value) {
  constexpr float kLimit = std::is_same_v<T, Tf32> ? 0x1.FFEp127F : INFINITY;
  return !(fabsf(static_cast<float>(value)) < kLimit);
}

/// Replaces the outliers among the values that this thread loaded by zeros, and returns whether
/// there were any.
template <class T, int kTiles>
FERRULE_DEVICE bool drop_outliers(char* values) {
  using S = Stored<T>;
  using Chunk = Pack<S, kChunkBytes / sizeof(S)>;
  bool any = false;
  for_own_chunks<kTiles>([&](int32_t, int32_t, int32_t offset) {
    Chunk chunk = *reinterpret_cast<Chunk*>(values + offset);
#pragma unroll
    for (S& value : chunk.at) {
      if (!is_outlier<T>(value)) continue;
      value = static_cast<S>(0.0F);
      any = true;
    }
    if (any) *reinterpret_cast<Chunk*>(values + offset) = chunk;
  });
  return any;
}

/// This lane's part of the mask or the fill. Places beyond the matrix repeat its edge.
FERRULE_DEVICE void fetch_scores(const AttentionWork& work, const Matrix& from, bool has_pairs,
                                 int32_t query, int32_t key, Scores& to) {
#pragma unroll
  for (int i = 0; i < kSide / 4; ++i) {
    const int32_t row = at_most(query + i % 2 * 8, work.queries - 1);
    const int32_t column = key + i / 2 * 8;
    Floats<2> pair;
    if (has_pairs) {
      pair = load_as<float, 2>(from.all.batch.ref.data,
                               from.offset(row, at_most(column, work.keys - 2)));
    } else {
      pair = {from.at(row, at_most(column, work.keys - 1)),
              from.at(row, at_most(column + 1, work.keys - 1))};
    }
    to[i / 2][i % 2 * 2] = pair.at[0];
    to[i / 2][i % 2 * 2 + 1] = pair.at[1];
  }
}

/// Combines the numbers of the four lanes that share a query.
FERRULE_DEVICE float across_query(BinaryOp op, float value) {
  value = combined(op, value, __shfl_xor_sync(kAllLanes, value, 1));
  return combined(op, value, __shfl_xor_sync(kAllLanes, value, 2));
}

/// One query's online softmax. A NaN score is ignored by the maximum, but reaches the sum.
struct RunningSoftmax {
  /// Takes a round's largest score, and returns the factor by which to rescale the earlier sums.
  FERRULE_DEVICE float raise(float round_most) {
    const float before = most;
    most = fmaxf(most, round_most);
    const float factor = weight(before);
    sum *= factor;
    return factor;
  }
  FERRULE_DEVICE float weight(float score) const {
    return exp2f((score - (most == -INFINITY ? 0 : most)) * 1.44269504F);
  }
  /// Sets `shrink` to the inverse of the power of two at or above the query's sum, and returns the
  /// factor by which it changed. Weights that are scaled by it stay exact, and a sum of huge values
  /// then does not overflow where their average would not.
  FERRULE_DEVICE float update_shrink() {
    const float total = fmaxf(across_query(BinaryOp::Add, sum), 1);
    const uint32_t power = (__float_as_uint(total) + 0x7FFFFF) & 0x7F800000;
    const float before = shrink;
    shrink = __uint_as_float(0x7F000000 - power);
    return shrink / before;
  }

  float most = -INFINITY;
  float sum = 0;  ///< Of this lane's weights, before they are shrunk.
  float shrink = 1;
  bool sees_a_key = false;
};

/// The first of the two columns that a lane has in the jth group of its results. Without tensor
/// cores it has four neighbours in two groups, which it can read at once.
template <class T>
FERRULE_DEVICE int32_t result_column(int j) {
  return std::is_same_v<T, float> ? j / 2 * 16 + 2 * own_column() + j % 2 * 2
                                  : j * 8 + own_column();
}

template <class S>
FERRULE_DEVICE uint32_t word_of(const Pack<S, 4 / sizeof(S)>& elements) {
  uint32_t word = 0;
  memcpy(&word, &elements, sizeof word);
  return word;
}

/// results += weights * values
template <class T, int kGroups>
FERRULE_DEVICE void add_values(float (&results)[kGroups][4], const Scores& weights,
                               const char* values) {
  const int32_t lane = lane_number();
  const auto place = [&](int32_t key, int32_t chunk) {
    return values + chunk / kRowChunks * kTileBytes + chunk_offset(key, chunk % kRowChunks);
  };
  if constexpr (std::is_same_v<T, float>) {
#pragma unroll 1
    for (int32_t owner = 0; owner < 4; ++owner) {
#pragma unroll
      for (int i = 0; i < kSide / 4; ++i) {
        const float upper = __shfl_sync(kAllLanes, weights[i / 2][i % 2], lane / 4 * 4 + owner);
        const float lower = __shfl_sync(kAllLanes, weights[i / 2][i % 2 + 2], lane / 4 * 4 + owner);
#pragma unroll
        for (int j = 0; j < kGroups; j += 2) {
          const Floats<4> four = load_as<float, 4>(
              place(2 * owner + i % 2, 2 * j + lane % 4) + i / 2 * 8 * kRowBytes, 0);
#pragma unroll
          for (int c = 0; c < 4; ++c) {
            results[j + c / 2][c % 2] += upper * four.at[c];
            results[j + c / 2][c % 2 + 2] += lower * four.at[c];
          }
        }
      }
    }
  } else if constexpr (std::is_same_v<T, Tf32>) {
    // The keys of a sum may come in any order, so the weights can stay in their lanes.
    const auto word = [](float value) { return rounded_to_tf32(word_of<float>({value})); };
#pragma unroll
    for (int i = 0; i < kSide / 8; ++i) {
      const float(&four)[4] = weights[i];
      const uint32_t left[4] = {word(four[0]), word(four[2]), word(four[1]), word(four[3])};
#pragma unroll
      for (int j = 0; j < kGroups; ++j) {
        const auto value = [&](int32_t key) {
          const char* chunk = place(key, 2 * j + own_row() / 4) + i * 8 * kRowBytes;
          return word(reinterpret_cast<const float*>(chunk)[own_row() % 4]);
        };
        mma<T>(results[j], left, value(own_column()), value(own_column() + 1));
      }
    }
  } else {
#pragma unroll
    for (int i = 0; i < kSide / 16; ++i) {
      uint32_t left[4];
#pragma unroll
      for (int w = 0; w < 4; ++w) {
        const float(&four)[4] = weights[2 * i + w / 2];
        left[w] =
            word_of<T>({static_cast<T>(four[w % 2 * 2]), static_cast<T>(four[w % 2 * 2 + 1])});
      }
#pragma unroll
      for (int j = 0; j < kGroups; j += 2) {
        uint32_t right[4];
        load_matrices<true>(right, place(lane % 16, j + lane / 16) + i * 16 * kRowBytes);
        mma<T>(results[j], left, right[0], right[1]);
        mma<T>(results[j + 1], left, right[2], right[3]);
      }
    }
  }
}

/// Adds, one by one, the outliers that were dropped from the values but that a query does see.
template <class T, int kGroups>
FERRULE_DEVICE void add_outliers(const AttentionWork& work, const Matrix& v, const Matrix& mask,
                                 int32_t query, int32_t first_key, int32_t first_column,
                                 const Scores& weights, float (&results)[kGroups][4]) {
  // These copies are indexed at run time, which is not possible for registers.
  Scores kept;
  float extra[kGroups][4] = {};
  memcpy(kept, weights, sizeof kept);
#pragma unroll 1
  for (int32_t i = 0; i < 2 * at_most(kSide, work.keys - first_key); ++i) {
    const int32_t key = i / 2;
    const int32_t row = query + i % 2 * 8;
    const float weight = __shfl_sync(kAllLanes, kept[key / 8][i % 2 * 2 + key % 2],
                                     lane_number() / 4 * 4 + key % 8 / 2);
    if (row >= work.queries || mask.at(row, first_key + key) == -INFINITY) continue;
#pragma unroll 1
    for (int32_t c = 0; c < 2 * kGroups; ++c) {
      const int32_t column = first_column + result_column<T>(c / 2) + c % 2;
      const float value = column < work.value_depth ? v.at(first_key + key, column) : 0;
      if (is_outlier<T>(static_cast<Stored<T>>(value)))
        extra[c / 2][i % 2 * 2 + c % 2] += weight * value;
    }
  }
#pragma unroll
  for (int i = 0; i < 4 * kGroups; ++i) results[i / 4][i % 4] += extra[i / 4][i % 4];
}

/// Each of q, k and v has kTiles tiles side by side.
template <class T, int kTiles>
__global__ void __launch_bounds__(kAttentionThreads)
    flash_attention(const __grid_constant__ AttentionWork work) {
  using S = Stored<T>;
  constexpr int kDepth = kTiles * kRowBytes / sizeof(S);
  constexpr int kSliceDepth = 2 * kChunkBytes / sizeof(S);
  char* const queries = launch_shared_memory();
  char* const keys = queries + kTiles * kTileBytes;
  char* const values = keys + kTiles * kTileBytes;

  const uint32_t across = divide_up(work.value_depth, kDepth);
  const uint32_t down = divide_up(work.queries, kSide);
  const Position head(work.batch, blockIdx.x / across / down);
  const int32_t first_column = blockIdx.x % across * kDepth;
  const int32_t first_query = blockIdx.x / across % down * kSide;
  const int32_t warp_row = threadIdx.x / kWarp * 16;
  const int32_t query = first_query + warp_row + own_row();
  const Matrix q(work.q, head);
  const Matrix k(work.k, head);
  const Matrix v(work.v, head);
  const Matrix mask(work.mask, head);
  const Matrix fill(work.fill, head);
  const auto loads_queries = [&](int32_t first) { return first == 0 || work.depth > kDepth; };
  const auto load_keys = [&](int32_t first, int32_t at) {
    if (first < work.keys && loads_queries(first)) {
      load_tiles<S, kTiles>(q, work.is_copied[0], first_query, work.queries, at, work.depth,
                            queries);
    }
    if (first < work.keys) {
      load_tiles<S, kTiles>(k, work.is_copied[1], first, work.keys, at, work.depth, keys);
    }
    commit_copies();
  };
  const auto load_values = [&](int32_t first) {
    if (first < work.keys) {
      load_tiles<S, kTiles>(v, work.is_copied[2], first, work.keys, first_column, work.value_depth,
                            values);
    }
    commit_copies();
  };

  wait_for_inputs();
  load_keys(0, 0);
  load_values(0);
  RunningSoftmax softmax[2];
  float results[kDepth / 8][4] = {};
  for (int32_t first = 0; first < work.keys; first += kSide) {
    const int32_t key = first + own_column();
    Scores added = {};
    if (mask.exists()) fetch_scores(work, mask, work.mask_has_pairs, query, key, added);
    const auto sees = [&](int j, int c) {
      return key + j * 8 + c % 2 < work.keys && !(work.hides && added[j][c] == -INFINITY);
    };
    // A warp skips keys that are all hidden from it, as about half are by a causal mask.
    bool is_busy = first_query + warp_row < work.queries;
    if (work.hides) {
      bool sees_any = false;
#pragma unroll
      for (int i = 0; i < kSide / 2; ++i) sees_any |= sees(i / 4, i % 4);
      is_busy &= any_in_warp(sees_any);
    }

    float products[1][kSide / 8][4] = {};
    for (int32_t at = 0; at < work.depth; at += kDepth) {
      // The values may still be on their way during the first round.
      at == 0 ? wait_for_copies<1>() : wait_for_copies<0>();
      if (loads_queries(first) && work.query_scale != 1) {
        scale_tiles<S, kTiles>(queries, work.query_scale);
      }
      __syncthreads();
#pragma unroll
      for (int slice = 0; slice < kTiles * kRowSlices; ++slice) {
        if (!is_busy || at + slice * kSliceDepth >= work.depth) break;
        const int32_t tile = slice / kRowSlices * kTileBytes;
        multiply_slice<T>(products, queries + tile + warp_row * kRowBytes, keys + tile,
                          slice % kRowSlices);
      }
      __syncthreads();
      const bool is_last = at + kDepth >= work.depth;
      load_keys(is_last ? first + kSide : first, is_last ? 0 : at + kDepth);
    }

    Scores& scores = products[0];
    if (is_busy) {
#pragma unroll
      for (int i = 0; i < kSide / 2; ++i) scores[i / 4][i % 4] *= work.scale;
      if (fill.exists()) {
        Scores others;
        fetch_scores(work, fill, false, query, key, others);
#pragma unroll
        for (int i = 0; i < kSide / 2; ++i) {
          if (others[i / 4][i % 4] != INFINITY) scores[i / 4][i % 4] = others[i / 4][i % 4];
        }
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        RunningSoftmax& row = softmax[half];
        float most = -INFINITY;
#pragma unroll
        for (int i = 0; i < kSide / 4; ++i) {
          const int c = 2 * half + i % 2;
          float& score = scores[i / 2][c];
          row.sees_a_key |= sees(i / 2, c);
          score = sees(i / 2, c) ? score + added[i / 2][c] : -INFINITY;
          most = fmaxf(most, score);
        }
        float factor = row.raise(across_query(BinaryOp::Max, most));
#pragma unroll
        for (int i = 0; i < kSide / 4; ++i) {
          float& score = scores[i / 2][2 * half + i % 2];
          row.sum += score = row.weight(score);
        }
        // Values in float16 are too small to overflow a sum, and shrunk weights would underflow.
        if constexpr (!std::is_same_v<T, __half>) {
          factor *= row.update_shrink();
#pragma unroll
          for (int i = 0; i < kSide / 4; ++i) scores[i / 2][2 * half + i % 2] *= row.shrink;
        }
#pragma unroll
        for (int i = 0; i < kDepth / 4; ++i) results[i / 2][2 * half + i % 2] *= factor;
      }
    }

    wait_for_copies<1>();
    const bool has_outliers = any_in_block(work.hides && drop_outliers<T, kTiles>(values));
    if (is_busy) add_values<T>(results, scores, values);
    if (is_busy && has_outliers) {
      add_outliers<T>(work, v, mask, query, first, first_column, scores, results);
    }
    __syncthreads();
    load_values(first + kSide);
  }

  const Matrix y(work.y, head);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float sum = across_query(BinaryOp::Add, softmax[half].sum);
    const bool is_blind = across_query(BinaryOp::Add, softmax[half].sees_a_key ? 1 : 0) == 0;
    // A sum that is 0 or NaN stands for a row of weights that are all NaN.
    const float fallback = work.zero_nan || is_blind ? 0 : NAN;
    const float factor = 1 / (sum * softmax[half].shrink);
    const int32_t row = query + half * 8;
#pragma unroll
    for (int j = 0; j < kDepth / 8; ++j) {
      const int32_t column = first_column + result_column<T>(j);
      if (row >= work.queries || column >= work.value_depth) continue;
      const Floats<2> pair{sum > 0 ? results[j][2 * half] * factor : fallback,
                           sum > 0 ? results[j][2 * half + 1] * factor : fallback};
      if (work.y_has_pairs) {
        store(work.y.batch.ref, y.offset(row, column), pair);
        continue;
      }
      store_one(work.y.batch.ref, y.offset(row, column), pair.at[0]);
      if (column + 1 < work.value_depth) {
        store_one(work.y.batch.ref, y.offset(row, column + 1), pair.at[1]);
      }
    }
  }
}

/// Whether each row consists of whole, aligned vectors of the given length.
bool has_runs(const Attention::Matrices& matrices, const Axes& batch, int32_t columns,
              int32_t run) {
  bool all = matrices.column_step == 1 && columns % run == 0 && matrices.row_step % run == 0 &&
             matrices.batch.start % run == 0;
  for (int axis = 0; axis < batch.rank; ++axis) all &= matrices.batch.steps[axis] % run == 0;
  return all;
}

template <class T, int kTiles>
cudaError_t start_attention(const Attention& attention, cudaStream_t stream) {
  const auto is_copied = [&](const Attention::Matrices& each, int32_t columns) {
    return each.batch.ref.type == attention.gemm_type &&
           has_runs(each, attention.batch, columns, kChunkBytes / sizeof(Stored<T>));
  };
  const AttentionWork work{
      attention,
      {is_copied(attention.q, attention.depth), is_copied(attention.k, attention.depth),
       is_copied(attention.v, attention.value_depth)},
      attention.mask.batch.ref.type == DataType::Float32 &&
          has_runs(attention.mask, attention.batch, attention.keys, 2),
      has_runs(attention.y, attention.batch, attention.value_depth, 2)};
  const uint64_t across = divide_up(work.value_depth, kTiles * kRowBytes / sizeof(Stored<T>));
  return start_blocks(flash_attention<T, kTiles>, work,
                      across * divide_up(work.queries, kSide) * work.batch.count, kAttentionThreads,
                      stream, 3 * kTiles * kTileBytes);
}

}  // namespace

cudaError_t launch(const Attention& work, cudaStream_t stream) {
  return with_gemm_type(work.gemm_type, work.allows_tf32, [&](auto type) {
    using T = decltype(type);
    if constexpr (sizeof(Stored<T>) == 2) {
      if (work.depth <= 64 && work.value_depth <= 64) return start_attention<T, 1>(work, stream);
    }
    return start_attention<T, 2>(work, stream);
  });
}

}  // namespace ferrule::cuda
