// Shares the heads of fused attention, and their blocks of queries, among threads.
#include <algorithm>
#include <array>

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/paired.h"
#include "backends/cpu/machine.h"
#include "backends/cpu/steps/attention.h"

namespace ferrule::cpu {
namespace {

/// A head's rows are short and far apart, which the CPU's own prefetchers do not follow. So each
/// block lists some cache lines that later ones need.
class LinesAhead {
 public:
  void add(const void* rows, int64_t step, int64_t first, int64_t last, int64_t length) {
    const int64_t across = ceil_div(length, 16);
    last = std::min(last, first + (std::ssize(lines_) - count_) / across);
    const void** to = lines_.data() + count_;
    for (int64_t line = 0; line < across; ++line) {
      const float* from = static_cast<const float*>(rows) + line * 16;
      for (int64_t row = first; row < last; ++row)
        to[(row - first) * across + line] = from + row * step;
    }
    count_ += (last - first) * across;
  }

  /// Adds one of `parts` equal shares of a matrix.
  void add_share(const MatrixView& m, int64_t part, int64_t parts) {
    const bool by_rows = m.column_step == 1;
    const int64_t rows = by_rows ? m.depth : m.columns;
    add(m.data, by_rows ? m.depth_step : m.column_step, rows * part / parts,
        rows * (part + 1) / parts, by_rows ? m.columns : m.depth);
  }

  const void* const* lines() const { return lines_.data(); }
  int64_t count() const { return count_; }

 private:
  std::array<const void*, 1024> lines_;  // NOLINT(*-member-init)
  int64_t count_ = 0;
};

class LaneAttentionStep final : public runtime::Step {
 public:
  LaneAttentionStep(AttentionProblem problem, const Kernels& kernels)
      : problem_(std::move(problem)),
        kernel_(*kernels.attention),
        queries_(problem_.q().rows()),
        layout_{problem_.k().columns(), problem_.k().rows(), problem_.v().columns(),
                gains_by_pairing(queries_, problem_.k().columns(), problem_.k().rows(), kernels)},
        blocks_(ceil_div(queries_, kernel_.block_queries)),
        thread_bytes_(kAlignment + float_bytes(layout_.packed_size + layout_.scratch_size)) {
    kernel = layout_.is_paired ? "paired_attention" : "attention";
    scratch_bytes = thread_bytes_ * problem_.threads;
    const ops::Matrices& mask = problem_.mask();
    const int64_t masks = element_count(leading(mask.shape, 2));
    if (mask.row_step() != 0 && masks < problem_.heads) {
      shared_masks_ = masks;
      scratch_bytes += float_bytes(masks * blocks_ * kernel_.block_queries * layout_.keys);
    }
  }

  /// A thread's tasks are neighbours, so it seldom packs a head that another thread has too.
  void run(const Launch& launch) const override {
    for (int thread = 0; thread < launch.team.size(); ++thread) packed_head(launch, thread) = -1;
    transpose_shared_masks(launch);
    launch.team.for_each(problem_.heads * blocks_, [&](int64_t task, int thread) {
      run_block(launch, task / blocks_, task % blocks_, thread);
    });
  }

 private:
  int64_t& packed_head(const Launch& launch, int thread) const {
    return *reinterpret_cast<int64_t*>(launch.scratch + thread * thread_bytes_);
  }

  float* shared_mask(const Launch& launch, int64_t mask, int64_t block) const {
    return scratch_floats(launch, problem_.threads * thread_bytes_) +
           (mask * blocks_ + block) * kernel_.block_queries * layout_.keys;
  }

  void transpose_shared_masks(const Launch& launch) const {
    const int64_t grain = kElementsPerTask / (kernel_.block_queries * layout_.keys);
    launch.team.for_ranges(shared_masks_ * blocks_, grain, [&](int64_t task, int64_t end, int) {
      for (; task < end; ++task) {
        const int64_t first = task % blocks_ * kernel_.block_queries;
        const int64_t row = task / blocks_ * queries_ + first;
        kernel_.transpose_mask({launch.input(ops::kMaskInput) + row * layout_.keys, layout_.keys},
                               std::min(kernel_.block_queries, queries_ - first), layout_.keys,
                               shared_mask(launch, task / blocks_, task % blocks_));
      }
    });
  }

  void run_block(const Launch& launch, int64_t number, int64_t block, int thread) const {
    const AttentionProblem::Head head = problem_.head(launch, number);
    float* packed = scratch_floats(launch, thread * thread_bytes_ + kAlignment);
    if (std::exchange(packed_head(launch, thread), number) != number) {
      const MatrixView& k = head.keys;
      kernel_.pack(layout_, {k.data, k.columns, k.depth, k.column_step, k.depth_step}, head.values,
                   packed);
    }
    const int64_t first = block * kernel_.block_queries;
    const int64_t last = std::min(first + kernel_.block_queries, queries_);
    const int64_t query_step = problem_.q().row_step();
    const int64_t result_step = problem_.y().row_step();

    LinesAhead ahead;
    ahead.add(head.results, result_step, first, last, layout_.width);
    ahead.add(head.queries, query_step, last, std::min(last + kernel_.block_queries, queries_),
              layout_.depth);
    if (number + 1 < problem_.heads && problem_.heads > problem_.threads) {
      const AttentionProblem::Head next = problem_.head(launch, number + 1);
      ahead.add_share(next.keys, block, blocks_);
      ahead.add_share(next.values, block, blocks_);
      if (last == queries_) {
        ahead.add(next.queries, query_step, 0, std::min(kernel_.block_queries, queries_),
                  layout_.depth);
      }
    }

    const auto rows = [&](const float* data, const ops::Matrices& m) {
      return AttentionBlock::Rows{shifted(data, first * m.row_step()), m.row_step()};
    };
    AttentionBlock::Rows mask = rows(head.mask, problem_.mask());
    if (shared_masks_ > 0) {
      const int64_t index = (head.mask - launch.input(ops::kMaskInput)) / (queries_ * layout_.keys);
      mask = {shared_mask(launch, index, block), 0, true};
    }
    kernel_.run(layout_, {.count = last - first,
                          .queries = rows(head.queries, problem_.q()),
                          .mask = mask,
                          .fill = rows(head.fill, problem_.fill()),
                          .packed = packed,
                          .query_scale = problem_.scale.of_queries,
                          .scale = problem_.scale.of_scores,
                          .hides = problem_.hides,
                          .zero_nan = problem_.zero_nan,
                          .results = head.results + first * result_step,
                          .result_step = result_step,
                          .scratch = packed + layout_.packed_size,
                          .ahead = ahead.lines(),
                          .ahead_count = ahead.count()});
  }

  AttentionProblem problem_;
  const AttentionKernel& kernel_;
  int64_t queries_;
  AttentionLayout layout_;
  int64_t blocks_;  ///< Of each head.
  uint64_t thread_bytes_;
  /// The matrices of a mask that several heads share. They are transposed once for all.
  int64_t shared_masks_ = 0;
};

}  // namespace

/// Only many long products repay the scaling, and the tiles that need both kinds of score.
bool gains_by_pairing(int64_t queries, int64_t keys, int64_t depth, const Kernels& kernels) {
  return kernels.paired != nullptr && kernels.paired->pairs_scores && queries >= 384 &&
         keys >= 384 && depth >= 48;
}

StepPtr bind_attention_by_lanes(AttentionProblem problem, const Kernels& kernels) {
  return std::make_unique<LaneAttentionStep>(std::move(problem), kernels);
}

}  // namespace ferrule::cpu
