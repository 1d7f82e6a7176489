// Fused attention as two GEMMs for each block of queries, whose scores stay in cache between them.
#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/cpu/bfloat16_gemm.h"
#include "backends/cpu/gemm.h"
#include "backends/cpu/machine.h"
#include "backends/cpu/steps/attention.h"

namespace ferrule::cpu {
namespace {

using ops::Matrices;

float element_of(const MatrixView& m, int64_t row, int64_t column) {
  return static_cast<const float*>(m.data)[row * m.depth_step + column * m.column_step];
}

class RowAttentionStep final : public runtime::Step, AttentionProblem {
 public:
  RowAttentionStep(AttentionProblem problem, const Kernels& kernels, bool in_bfloat16)
      : AttentionProblem(std::move(problem)),
        kernels_(kernels),
        keys_(k().columns()),
        score_step_(round_up(kernels.gemm->tile.padded(keys_), 16)) {
    // Each part of a head packs the keys and values again, so heads are split only if threads would
    // otherwise be idle.
    const int64_t queries = q().rows();
    const bool heads_suffice = heads >= 4 * threads || heads % threads == 0;
    parts_ = heads_suffice ? 1 : std::min<int64_t>(threads, ceil_div(queries, 24));
    // Scores should stay in the L1 cache. But if the keys and values overflow the L2 cache, each
    // block reads them from memory again, so blocks must be tall.
    const bool overflows = keys_ * (k().rows() + v().columns()) * 8 > level2_cache_bytes();
    const int64_t fitting =
        overflows ? kMostBlockRows : std::clamp<int64_t>(4096 / keys_, 12, kMostBlockRows);
    const GemmTile& tile = kernels.gemm->tile;
    block_rows_ = std::min(queries, std::max<int64_t>(fitting / tile.mr, 1) * tile.mr);
    blocks_ = ceil_div(queries, block_rows_);
    for (const int64_t rows : {block_rows_, queries - (blocks_ - 1) * block_rows_}) {
      gemms_.push_back(
          {Gemm(*kernels.gemm, RowLayout::matrix(rows, q().columns()), {0}, q().columns(),
                tile.padded(keys_), 1),
           Gemm(*kernels.gemm, RowLayout::matrix(rows, score_step_), {0}, keys_, v().columns(), 1),
           rows});
    }
    key_bytes_ = float_bytes(packed_size(*kernels.gemm, k().rows(), keys_));
    value_bytes_ = float_bytes(packed_size(*kernels.gemm, keys_, v().columns()));
    score_bytes_ = float_bytes(block_rows_ * score_step_ + v().columns());
    query_bytes_ = float_bytes(block_rows_ * q().columns());
    const uint64_t flag_bytes = hides ? float_bytes(ceil_div(keys_, 4)) : 0;
    thread_bytes_ = key_bytes_ + value_bytes_ + score_bytes_ + query_bytes_ + flag_bytes;
    kernel = "attention";
    if (in_bfloat16) {
      bfloat16_.emplace(BFloat16Gemms{BFloat16Gemm(kernels, k().rows(), tile.padded(keys_)),
                                      BFloat16Gemm(kernels, keys_, v().columns()), thread_bytes_});
      thread_bytes_ +=
          float_bytes(std::max(bfloat16_->scores.scratch_size(), bfloat16_->values.scratch_size()));
      kernel = "bf16_attention";
    }
    scratch_bytes = thread_bytes_ * threads;
  }

  void run(const Launch& launch) const override {
    launch.team.for_each(heads * parts_, [&](int64_t task, int thread) {
      run_part(launch, task / parts_, task % parts_, thread * thread_bytes_);
    });
  }

 private:
  static constexpr int64_t kMostBlockRows = 48;

  struct BlockGemms {
    Gemm scores;
    Gemm values;
    int64_t rows;
  };

  struct BFloat16Gemms {
    BFloat16Gemm scores;
    BFloat16Gemm values;
    uint64_t scratch_start;
  };

  /// One thread's view of a head.
  struct Head : AttentionProblem::Head {
    float* packed_keys;
    float* packed_values;
    float* scores;
    float* scaled_queries;
    /// Once the values have been searched: for each key, whether its value is not all finite.
    bool* is_non_finite;
    float* bfloat16_scratch = nullptr;
    bool is_searched = false;
    /// Whether any value is not finite, and has been replaced by zero in `packed_values`.
    bool has_dropped = false;
  };

  /// Some queries of a head.
  struct Block {
    const BlockGemms& gemms;
    int64_t first;
    /// Softmax's normalization is applied to the results, which are usually fewer than the weights.
    std::array<float, kMostBlockRows> factors{};
  };

  bool packs() const { return q().rows() > 1; }
  const float* mask_row(const Head& head, int64_t query) const {
    return shifted(head.mask, query * mask().row_step());
  }
  float* result_row(const Head& head, int64_t query) const {
    return head.results + query * y().row_step();
  }

  void run_part(const Launch& launch, int64_t number, int64_t part, uint64_t scratch) const {
    const uint64_t scores_start = scratch + key_bytes_ + value_bytes_;
    const uint64_t queries_start = scores_start + score_bytes_;
    Head head{this->head(launch, number),
              scratch_floats(launch, scratch),
              scratch_floats(launch, scratch + key_bytes_),
              scratch_floats(launch, scores_start),
              scratch_floats(launch, queries_start),
              reinterpret_cast<bool*>(scratch_floats(launch, queries_start + query_bytes_))};
    if (bfloat16_) {
      head.bfloat16_scratch = scratch_floats(launch, scratch + bfloat16_->scratch_start);
      bfloat16_->scores.pack(head.keys, head.packed_keys, head.bfloat16_scratch);
      bfloat16_->values.pack(head.values, head.packed_values, head.bfloat16_scratch);
    } else if (packs()) {
      kernels_.gemm->pack(head.keys, 0, keys_, head.packed_keys);
      kernels_.gemm->pack(head.values, 0, v().columns(), head.packed_values);
    }
    for (int64_t i = blocks_ * part / parts_; i < blocks_ * (part + 1) / parts_; ++i) {
      Block block{gemms_[i + 1 == blocks_ ? 1 : 0], i * block_rows_};
      if (parts_ == 1 && packs()) prefetch_head(launch, number + 1, i);
      score(head, block);
      weigh(head, block);
      if (hides) ignore_hidden_keys(head, block);
      for (int64_t r = 0; r < block.gemms.rows && zero_nan; ++r) {
        if (std::isnan(block.factors[r])) clear_weights(head, block, r);
      }
      const auto sum_seen_values = [&] {
        sum_values(head, block);
        if (hides) ignore_hidden_values(head, block);
      };
      sum_seen_values();
      if (shrink_overflowing_weights(head, block)) sum_seen_values();
      kernels_.scale_rows(result_row(head, block.first), block.gemms.rows, y().row_step(),
                          v().columns(), block.factors.data());
    }
  }

  /// A head's rows are short and far apart, which the CPU's own prefetchers do not follow. So each
  /// block of queries fetches a share of the next head's.
  void prefetch_head(const Launch& launch, int64_t number, int64_t block) const {
    if (number >= heads) return;
    for (size_t which = 0; which < 3; ++which) {
      const Matrices& m = operands[which];
      const bool by_rows = m.has_dense_rows();
      const int64_t lines = by_rows ? m.rows() : m.columns();
      const int64_t length = by_rows ? m.columns() : m.rows();
      const int64_t step = by_rows ? m.row_step() : m.strides.back();
      const float* data =
          launch.input(which) + m.start + batch_offset(number, batch, batch_strides[which]);
      for (int64_t line = lines * block / blocks_; line < lines * (block + 1) / blocks_; ++line) {
        for (int64_t at = 0; at < length; at += 16)
          __builtin_prefetch(data + line * step + at, 0, 2);
      }
    }
  }

  void score(const Head& head, const Block& block) const {
    float* queries = head.scaled_queries;
    const int64_t depth = q().columns();
    for (int64_t r = 0; r < block.gemms.rows; ++r) {
      std::copy_n(head.queries + (block.first + r) * q().row_step(), depth, queries + r * depth);
    }
    kernels_.scale_rows(queries, 1, 0, block.gemms.rows * depth, &scale.of_queries);
    if (bfloat16_) {
      bfloat16_->scores.run(
          {queries, block.gemms.rows, depth, head.packed_keys, head.scores, score_step_},
          head.bfloat16_scratch);
    } else if (packs()) {
      block.gemms.scores.run({queries, head.packed_keys, head.scores, score_step_});
    } else {
      multiply_row(kernels_, queries, head.keys, 0, keys_, head.scores);
    }
  }

  /// Turns the scores into weights, in place.
  void weigh(const Head& head, Block& block) const {
    const int64_t fill_step = fill().row_step();
    kernels_.softmax({head.scores, head.scores, block.gemms.rows, keys_, score_step_,
                      scale.of_scores, mask_row(head, block.first), mask().row_step(),
                      block.factors.data(), shifted(head.fill, block.first * fill_step),
                      fill_step});
  }

  void clear_weights(const Head& head, Block& block, int64_t row) const {
    std::fill_n(head.scores + row * score_step_, keys_, 0.0F);
    block.factors[row] = 1;
  }

  void sum_values(const Head& head, const Block& block) const {
    float* results = result_row(head, block.first);
    if (bfloat16_) {
      bfloat16_->values.run(
          {head.scores, block.gemms.rows, score_step_, head.packed_values, results, y().row_step()},
          head.bfloat16_scratch);
    } else if (packs()) {
      block.gemms.values.run({head.scores, head.packed_values, results, y().row_step()});
    } else {
      multiply_row(kernels_, head.scores, head.has_dropped ? value_copy(head) : head.values, 0,
                   v().columns(), results);
    }
  }

  /// The weights are not normalized yet, so a sum can overflow where the result would not. Returns
  /// whether any row must be summed again.
  bool shrink_overflowing_weights(const Head& head, Block& block) const {
    const int64_t rows = block.gemms.rows;
    float* sums = head.scores + block_rows_ * score_step_;
    kernels_.window_sum(
        {result_row(head, block.first), rows, y().row_step(), 1, 0, v().columns(), 1, sums});
    if (std::isfinite(kernels_.sum(sums, v().columns()))) return false;
    const float shrink = 1 / static_cast<float>(std::bit_ceil<uint64_t>(2 * keys_));
    const auto is_finite = [](float x) { return std::isfinite(x); };
    for (int64_t r = 0; r < rows; ++r) {
      const float* result = result_row(head, block.first + r);
      if (std::all_of(result, result + v().columns(), is_finite)) continue;
      kernels_.scale_rows(head.scores + r * score_step_, 1, 0, keys_, &shrink);
      block.factors[r] /= shrink;
    }
    return true;
  }

  /// Adding minus infinity hides any score but NaN and plus infinity, which make the row's sum NaN.
  /// Only in that case are the scores computed again, with the hidden ones set to zero.
  void ignore_hidden_keys(const Head& head, Block& block) const {
    const int64_t rows = block.gemms.rows;
    const auto is_hidden = [](float mask) { return mask == -INFINITY; };
    const auto is_fully_masked = [&](int64_t r) {
      const float* mask = mask_row(head, block.first + r);
      return std::all_of(mask, mask + keys_, is_hidden);
    };
    bool has_nan = false;
    for (int64_t r = 0; r < rows; ++r)
      has_nan |= std::isnan(block.factors[r]) && !is_fully_masked(r);
    if (has_nan) {
      score(head, block);
      for (int64_t r = 0; r < rows; ++r) {
        const float* mask = mask_row(head, block.first + r);
        float* scores = head.scores + r * score_step_;
        for (int64_t key = 0; key < keys_; ++key) {
          scores[key] = is_hidden(mask[key]) ? 0 : scores[key];
        }
      }
      weigh(head, block);
    }
    for (int64_t r = 0; r < rows; ++r) {
      if (std::isnan(block.factors[r]) && is_fully_masked(r)) clear_weights(head, block, r);
    }
  }

  /// A weight of 0 hides any finite value. If a result is not finite, the sums are computed again
  /// without the non-finite values, and those that a query does see are then added one by one.
  void ignore_hidden_values(Head& head, const Block& block) const {
    const int64_t rows = block.gemms.rows;
    for (int64_t r = 0; r < rows && !head.is_searched; ++r) {
      if (std::isfinite(kernels_.sum(result_row(head, block.first + r), v().columns()))) continue;
      drop_non_finite_values(head);
      if (head.has_dropped) sum_values(head, block);
    }
    for (int64_t r = 0; r < rows && head.has_dropped; ++r) {
      const float* mask = mask_row(head, block.first + r);
      float* result = result_row(head, block.first + r);
      for (int64_t key = 0; key < keys_; ++key) {
        if (!head.is_non_finite[key] || mask[key] == -INFINITY) continue;
        for (int64_t column = 0; column < v().columns(); ++column) {
          const float value = element_of(head.values, key, column);
          if (!std::isfinite(value)) result[column] += head.scores[r * score_step_ + key] * value;
        }
      }
    }
  }

  void drop_non_finite_values(Head& head) const {
    const MatrixView copy = value_copy(head);
    for (int64_t key = 0; key < keys_; ++key) {
      head.is_non_finite[key] = false;
      for (int64_t column = 0; column < v().columns(); ++column) {
        const float value = element_of(head.values, key, column);
        head.is_non_finite[key] |= !std::isfinite(value);
        if (!packs()) head.packed_values[key * copy.depth_step + column * copy.column_step] = value;
      }
      head.has_dropped |= head.is_non_finite[key];
    }
    head.is_searched = true;
    if (bfloat16_) return bfloat16_->values.drop_non_finite(head.packed_values);
    const int64_t count =
        packs() ? packed_size(*kernels_.gemm, keys_, v().columns()) : keys_ * v().columns();
    std::replace_if(
        head.packed_values, head.packed_values + count,
        [](float value) { return !std::isfinite(value); }, 0.0F);
  }

  /// The copy of the values that a single query uses once some are dropped. It keeps their
  /// orientation, and so the order of the sums.
  MatrixView value_copy(const Head& head) const {
    const int64_t columns = v().columns();
    return head.values.column_step == 1 ? MatrixView{head.packed_values, keys_, columns, columns, 1}
                                        : MatrixView{head.packed_values, keys_, columns, 1, keys_};
  }

  const Kernels& kernels_;
  int64_t keys_;
  int64_t score_step_;
  int64_t parts_;
  int64_t block_rows_;
  int64_t blocks_;
  std::vector<BlockGemms> gemms_;          ///< For a whole block, and for the last.
  std::optional<BFloat16Gemms> bfloat16_;  ///< If set, these take their place.
  uint64_t key_bytes_;
  uint64_t value_bytes_;
  uint64_t score_bytes_;
  uint64_t query_bytes_;
  uint64_t thread_bytes_;
};

}  // namespace

StepPtr bind_attention_by_rows(AttentionProblem problem, const Kernels& kernels, bool in_bfloat16) {
  return std::make_unique<RowAttentionStep>(std::move(problem), kernels, in_bfloat16);
}

}  // namespace ferrule::cpu
