// Prefill: a few shared heads at a time are packed once, and threads share out the blocks of their
// groups' queries. So the memory is linear in the keys, whatever the threads.
#include <algorithm>

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/steps/attention.h"
#include "backends/cpu/steps/grouped_attention.h"

namespace ferrule::cpu {
namespace {

class BlockAttention {
 public:
  BlockAttention(const GroupedProblem& problem, ElasticLaunch& launch, const Kernels& kernels)
      : problem_(problem),
        queries_(problem.queries),
        kernels_(kernels),
        block_queries_(kernels.attention->block_queries),
        blocks_(ceil_div(queries_.count, block_queries_)) {
    for (int64_t sequence = 0; sequence < problem.batch; ++sequence) {
      head_floats_ = std::max(head_floats_, layout_of(sequence).packed_size);
    }
    constexpr int64_t kMostPackedFloats = 8 << 20;
    round_heads_ = std::clamp<int64_t>(kMostPackedFloats / (head_floats_ + 1), 1,
                                       problem.batch * problem.shared_heads);
    thread_floats_ = round_up(layout_of(0).scratch_size + block_queries_ * queries_.size, 16);
    threads_ = reinterpret_cast<float*>(launch.scratch(
        float_bytes(launch.team.size() * thread_floats_ + round_heads_ * head_floats_)));
    packed_ = threads_ + launch.team.size() * thread_floats_;
  }

  void run(Team& team) const {
    const int64_t heads = problem_.batch * problem_.shared_heads;
    const int64_t tasks = problem_.group * blocks_;
    for (int64_t first = 0; first < heads; first += round_heads_) {
      const int64_t count = std::min(round_heads_, heads - first);
      team.for_each(count, [&](int64_t i, int) { pack(first + i, packed_ + i * head_floats_); });
      team.for_each(count * tasks, [&](int64_t task, int thread) {
        attend(first * problem_.group + task / blocks_, task % blocks_ * block_queries_,
               packed_ + task / tasks * head_floats_, threads_ + thread * thread_floats_);
      });
    }
  }

 private:
  /// Only the keys that some query sees are packed.
  GroupedProblem::Range keys_of(int64_t sequence) const {
    return problem_.reach(sequence, 0, queries_.count);
  }

  AttentionLayout layout_of(int64_t sequence) const {
    const auto [first, last] = keys_of(sequence);
    return {last - first, queries_.size, problem_.width,
            gains_by_pairing(queries_.count, last - first, queries_.size, kernels_)};
  }

  void pack(int64_t shared, float* to) const {
    const int64_t sequence = shared / problem_.shared_heads;
    const int64_t head = shared % problem_.shared_heads;
    const AttentionLayout layout = layout_of(sequence);
    if (layout.keys == 0) return;
    const auto rows = [&](const float* cache, int64_t size) {
      return MatrixView{cache + keys_of(sequence).first * size, layout.keys, size, size, 1};
    };
    kernels_.attention->pack(layout, rows(problem_.keys_of(sequence, head), layout.depth),
                             rows(problem_.values_of(sequence, head), layout.width), to);
  }

  /// `number` counts the query heads of all sequences.
  void attend(int64_t number, int64_t first, const float* packed, float* scratch) const {
    const int64_t sequence = number / queries_.heads;
    const int64_t head = number % queries_.heads;
    const int64_t count = std::min(block_queries_, queries_.count - first);
    const AttentionLayout layout = layout_of(sequence);
    const int64_t origin = keys_of(sequence).first;
    AttentionBlock::Rows queries{queries_.at(sequence, head, first), queries_.token_step};
    if (queries_.rotates()) {
      float* rotated = scratch + layout.scratch_size;
      for (int64_t i = 0; i < count; ++i) {
        kernels_.cached_attention->rotate(queries_.rotation(sequence, first + i),
                                          queries.data + i * queries.step, layout.depth, 1,
                                          rotated + i * layout.depth);
      }
      queries = {rotated, layout.depth};
    }
    AttentionBlock::Band band{};
    for (int64_t i = 0; i < AttentionLayout::kMostQueries; ++i) {
      const int64_t query = first + std::min(i, count - 1);
      const GroupedProblem::Range seen = problem_.reach(sequence, query, query + 1);
      band.firsts[i] = static_cast<int32_t>(std::max<int64_t>(seen.first - origin, 0));
      band.lasts[i] = static_cast<int32_t>(std::max<int64_t>(seen.last - origin, 0));
    }
    const auto rows = [&](const GroupedProblem::Bias& bias) {
      return AttentionBlock::Rows{shifted(bias.row(sequence, head, first), origin),
                                  bias.query_step};
    };
    kernels_.attention->run(layout, {.count = count,
                                     .queries = queries,
                                     .mask = rows(problem_.mask),
                                     .fill = rows(problem_.fill),
                                     .packed = packed,
                                     .query_scale = problem_.scale.of_queries,
                                     .scale = problem_.scale.of_scores,
                                     .hides = problem_.settings.hides || layout.keys == 0,
                                     .zero_nan = problem_.settings.zero_nan,
                                     .results = problem_.result(sequence, head, first),
                                     .result_step = problem_.result_step,
                                     .scratch = scratch,
                                     .band = &band,
                                     .softcap = problem_.settings.softcap,
                                     .sink = problem_.sink(head)});
  }

  const GroupedProblem& problem_;
  const NewTokens& queries_;
  const Kernels& kernels_;
  int64_t block_queries_;
  int64_t blocks_;  ///< Of each query head.
  int64_t head_floats_ = 0;
  int64_t round_heads_;
  int64_t thread_floats_;
  float* threads_;
  float* packed_;
};

}  // namespace

void attend_by_blocks(const GroupedProblem& problem, ElasticLaunch& launch,
                      const Kernels& kernels) {
  BlockAttention(problem, launch, kernels).run(launch.team);
}

}  // namespace ferrule::cpu
