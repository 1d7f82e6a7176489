// Fused attention. Heads are read and written by stride, and the scores of a block of queries stay
// in cache from one product to the next.
#include <algorithm>
#include <cmath>

#include "cpu/gemm.h"
#include "cpu/machine.h"
#include "cpu/steps/batches.h"
#include "cpu/steps/steps.h"
#include "ops/fused/fused.h"
#include "ops/geometry.h"

namespace ferrule::cpu {
namespace {

using ops::Matrices;

MatrixView view_of(const Matrices& m, const float* data) {
  return m.has_dense_rows() ? MatrixView{data, m.rows(), m.columns(), m.row_step(), 1}
                            : MatrixView{data, m.rows(), m.columns(), 1, m.strides.back()};
}

class AttentionStep final : public runtime::Step {
 public:
  AttentionStep(const Binding& binding, const Kernels& kernels, std::vector<Matrices> operands)
      : kernels_(kernels),
        operands_(std::move(operands)),
        batch_(leading(y().shape, 2)),
        scale_(binding.node.attributes.real("scale", 1)),
        zero_nan_(binding.node.attributes.flag("zero_nan")),
        keys_(k().columns()),
        score_step_(round_up(keys_, 16)) {
    for (const Matrices& operand : operands_)
      batch_strides_.push_back(operand.batch_strides(batch_.size()));
    // Each part of a head packs its keys and values again, so heads are cut only to feed threads.
    const int64_t heads = element_count(batch_);
    const int64_t queries = q().rows();
    const bool heads_suffice = heads >= 4 * binding.threads || heads % binding.threads == 0;
    parts_ = heads_suffice ? 1 : std::min<int64_t>(binding.threads, ceil_div(queries, 24));
    // Scores should stay in the first-level cache. But keys and values that overflow the second
    // are read again for each block, and then blocks must be tall.
    const bool overflows = keys_ * (k().rows() + v().columns()) * 8 > level2_cache_bytes();
    block_rows_ = std::min(
        queries, overflows ? kMostBlockRows
                           : std::clamp<int64_t>(4096 / keys_ / kStripRows, 2, 8) * kStripRows);
    blocks_ = ceil_div(queries, block_rows_);
    for (const int64_t rows : {block_rows_, queries - (blocks_ - 1) * block_rows_}) {
      products_.push_back(
          {Gemm(kernels, RowLayout::matrix(rows, q().row_step()), {0}, q().columns(),
                round_up(keys_, kernels.lanes), 1),
           Gemm(kernels, RowLayout::matrix(rows, score_step_), {0}, keys_, v().columns(), 1),
           rows});
    }
    key_bytes_ = float_bytes(packed_size(kernels, k().rows(), keys_));
    value_bytes_ = float_bytes(packed_size(kernels, keys_, v().columns()));
    thread_bytes_ = key_bytes_ + value_bytes_ + float_bytes(block_rows_ * score_step_);
    kernel = "attention";
    scratch_bytes = thread_bytes_ * binding.threads;
  }

  void run(const Launch& launch) const override {
    launch.team.for_each(element_count(batch_) * parts_, [&](int64_t task, int thread) {
      run_part(launch, task / parts_, task % parts_, thread * thread_bytes_);
    });
  }

 private:
  static constexpr int64_t kMostBlockRows = 8 * kStripRows;
  static constexpr size_t kResult = 3;
  static constexpr size_t kMask = 4;
  static constexpr size_t kFill = 5;

  struct Products {
    Gemm scores;
    Gemm values;
    int64_t rows;
  };

  const Matrices& q() const { return operands_[0]; }
  const Matrices& k() const { return operands_[1]; }
  const Matrices& v() const { return operands_[2]; }
  const Matrices& y() const { return operands_[kResult]; }

  void run_part(const Launch& launch, int64_t head, int64_t part, uint64_t scratch) const {
    const auto offset = [&](size_t which) {
      return operands_[which].start + batch_offset(head, batch_, batch_strides_[which]);
    };
    float* keys = scratch_floats(launch, scratch);
    float* values = scratch_floats(launch, scratch + key_bytes_);
    float* scores = scratch_floats(launch, scratch + key_bytes_ + value_bytes_);
    const MatrixView key_view = view_of(k(), launch.input(1) + offset(1));
    const MatrixView value_view = view_of(v(), launch.input(2) + offset(2));
    const bool packs = q().rows() > 1;
    if (packs) {
      pack_columns(kernels_, key_view, 0, keys_, keys);
      pack_columns(kernels_, value_view, 0, v().columns(), values);
    }

    const float* queries = launch.input(0) + offset(0);
    float* results = launch.output() + offset(kResult);
    const float* mask = shifted(launch.input(ops::kMaskInput), offset(kMask));
    const float* fill = shifted(launch.input(ops::kFillInput), offset(kFill));
    const int64_t mask_step = operands_[kMask].row_step();
    const int64_t fill_step = operands_[kFill].row_step();
    for (int64_t block = blocks_ * part / parts_; block < blocks_ * (part + 1) / parts_; ++block) {
      const Products& products = products_[block + 1 == blocks_ ? 1 : 0];
      const int64_t first = block * block_rows_;
      if (packs) {
        products.scores.run({queries + first * q().row_step(), keys, scores, score_step_});
      } else {
        multiply_row(kernels_, queries, key_view, 0, keys_, scores);
      }
      // Dividing by the sum waits for the results, which are usually fewer than the weights.
      std::array<float, kMostBlockRows> factors{};
      kernels_.softmax({scores, scores, products.rows, keys_, score_step_, scale_,
                        shifted(mask, first * mask_step), mask_step, factors.data(),
                        shifted(fill, first * fill_step), fill_step});
      for (int64_t r = 0; r < products.rows && zero_nan_; ++r) {
        if (!std::isnan(factors[r])) continue;
        std::fill_n(scores + r * score_step_, keys_, 0.0F);
        factors[r] = 1;
      }
      float* result = results + first * y().row_step();
      if (packs) {
        products.values.run({scores, values, result, y().row_step()});
      } else {
        multiply_row(kernels_, scores, value_view, 0, v().columns(), result);
      }
      for (int64_t r = 0; r < products.rows; ++r, result += y().row_step()) {
        kernels_.binary(BinaryOp::Mul, {result, 0, false}, {&factors[r], 0, true}, result, 1,
                        v().columns());
      }
    }
  }

  const Kernels& kernels_;
  std::vector<Matrices> operands_;  ///< q, k, v, the result, the mask and the fill.
  std::vector<Ints> batch_strides_;
  Shape batch_;
  float scale_;
  bool zero_nan_;
  int64_t keys_;
  int64_t score_step_;
  int64_t parts_;
  int64_t block_rows_;
  int64_t blocks_;
  std::vector<Products> products_;  ///< For a whole block, and for the last.
  uint64_t key_bytes_;
  uint64_t value_bytes_;
  uint64_t thread_bytes_;
};

}  // namespace

StepPtr bind_attention(const Binding& binding, const Kernels& kernels) {
  std::optional<std::vector<Matrices>> found = ops::attention_matrices(binding.rule);
  if (!found) return nullptr;
  std::vector<Matrices>& operands = *found;
  const auto can_pack = [](const Matrices& m) {
    return m.has_dense_rows() || m.has_dense_columns();
  };
  if (!operands[0].has_dense_rows() || !can_pack(operands[1]) || !can_pack(operands[2]) ||
      !operands[3].has_dense_rows()) {
    return nullptr;
  }
  return std::make_unique<AttentionStep>(binding, kernels, std::move(operands));
}

}  // namespace ferrule::cpu
