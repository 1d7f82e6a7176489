// The kernel of fused attention, after FlashAttention (Dao et al., 2022): the keys pass a block of
// queries a chunk at a time, with an online softmax.
//
// Each query has a SIMD lane of its own, and keys and values are broadcast. So softmax needs no
// reduction across lanes, a narrow head leaves none idle, and queries never mix.
#pragma once

#include <cstdint>

#include "backends/cpu/kernels/gemm_kernel.h"

namespace ferrule::cpu {

/// The sizes of a head, and of its memory in floats.
struct AttentionLayout {
  /// Keys and values are packed as panels of this many columns, each with a row for every key.
  static constexpr int64_t kPanel = 16;
  static constexpr int64_t kMostChunk = 200;
  static constexpr int64_t kMostQueries = 32;

  int64_t keys;
  int64_t depth;  ///< Of a query and of a key.
  int64_t width;  ///< Of a value.
  /// Whether scores are paired products; see paired.h. It needs Kernels::paired.
  bool is_paired;

  int64_t padded_keys = (keys + 15) / 16 * 16;
  int64_t padded_depth = (depth + kPanel - 1) / kPanel * kPanel;
  int64_t padded_width = (width + kPanel - 1) / kPanel * kPanel;
  /// The keys, the values, and four numbers for each key that pairing needs.
  int64_t packed_size = padded_keys * (padded_depth + padded_width + 4);
  /// The queries and their sums, and a chunk's scores, mask and fill.
  int64_t scratch_size = kMostQueries * (padded_depth + padded_width + 3 * kMostChunk);
};

/// Some queries of a head. ops/fused/fused.h says what the mask, the fill and the flags mean.
struct AttentionBlock {
  /// Rows that are `step` apart, one for each query.
  struct Rows {
    const float* data;
    int64_t step;
    /// Whether they are instead as AttentionKernel::transpose_mask leaves them.
    bool is_transposed = false;
  };

  /// The keys that each query sees, from its first up to its last. Both grow from query to query,
  /// and the entries past the last query repeat its own.
  struct Band {
    int32_t firsts[AttentionLayout::kMostQueries];
    int32_t lasts[AttentionLayout::kMostQueries];
  };

  int64_t count;
  Rows queries;
  Rows mask;  ///< May be null.
  Rows fill;  ///< May be null.
  const float* packed;
  float query_scale;
  float scale;  ///< Of the scores.
  bool hides;
  bool zero_nan;
  float* results;
  int64_t result_step;
  float* scratch;
  /// Cache lines to prefetch in the course of the block.
  const void* const* ahead;
  int64_t ahead_count;
  /// If it leaves a key out, that is hidden, and `hides` must be set. The mask is not transposed.
  const Band* band = nullptr;
  float softcap = 0;  ///< 0 for none.
  /// One more score, which has no value.
  float sink = -__builtin_inff();
};

struct AttentionKernel {
  /// The most queries of a block. A multiple of the lanes.
  int64_t block_queries;
  /// Both matrices have a row for each key.
  void (*pack)(const AttentionLayout& layout, const MatrixView& keys, const MatrixView& values,
               float* packed);
  /// Prepares a block's mask or fill once for all the heads that share it. The result has
  /// `block_queries` floats for each key.
  void (*transpose_mask)(const AttentionBlock::Rows& mask, int64_t queries, int64_t keys,
                         float* to);
  void (*run)(const AttentionLayout& layout, const AttentionBlock& block);
};

}  // namespace ferrule::cpu
