// Decoding: threads share out the spans of each head's keys, and each span serves all the queries
// of its group while it is in cache.
#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/grouped_attention.h"

namespace ferrule::cpu {
namespace {

class SpanAttention {
 public:
  SpanAttention(const GroupedProblem& problem, ElasticLaunch& launch, const Kernels& kernels)
      : problem_(problem),
        queries_(problem.queries),
        kernel_(*kernels.cached_attention),
        rows_(problem.batch * queries_.heads * queries_.count),
        query_step_(round_up(queries_.size, 16)),
        partial_step_(AttentionSpan::kMean + round_up(problem.width, 16)) {
    for (int64_t sequence = 0; sequence < problem.batch; ++sequence) {
      const Range all = spans_of(problem.reach(sequence, 0, queries_.count));
      spans_ = std::max(spans_, all.last - all.first);
    }
    // Rounding up spares a new allocation for each new span.
    const int64_t floats =
        element_count(Shape{rows_, query_step_ + round_up(spans_, 16) * partial_step_});
    prepared_ = reinterpret_cast<float*>(launch.scratch(float_bytes(floats)));
    partials_ = prepared_ + rows_ * query_step_;
  }

  void run(Team& team) const {
    team.for_ranges(rows_, kElementsPerTask / queries_.size, [&](int64_t row, int64_t end, int) {
      for (; row < end; ++row) prepare(row);
    });
    team.for_each(problem_.batch * problem_.shared_heads * spans_,
                  [&](int64_t task, int) { attend(task / spans_, task % spans_); });
    const int64_t grain = kElementsPerTask / ((spans_ + 1) * partial_step_);
    team.for_ranges(rows_, grain, [&](int64_t row, int64_t end, int) {
      for (; row < end; ++row) merge(row);
    });
  }

 private:
  using Range = GroupedProblem::Range;
  static constexpr int64_t kKeys = AttentionSpan::kMostKeys;

  /// The rows are the queries, by sequence, head and token.
  struct Query {
    int64_t sequence;
    int64_t head;
    int64_t token;
  };
  Query query_at(int64_t row) const {
    const int64_t head = row / queries_.count;
    return {head / queries_.heads, head % queries_.heads, row % queries_.count};
  }

  /// Spans start at multiples of kKeys, so a query's do not depend on the other queries.
  static Range spans_of(const Range& keys) {
    return {keys.first / kKeys,
            keys.first == keys.last ? keys.first / kKeys : ceil_div(keys.last, kKeys)};
  }
  int64_t first_span(int64_t sequence) const {
    return problem_.reach(sequence, 0, 1).first / kKeys;
  }
  float* partial(int64_t row, int64_t span) const {
    return partials_ + (row * spans_ + span) * partial_step_;
  }

  void prepare(int64_t row) const {
    const auto [sequence, head, token] = query_at(row);
    kernel_.rotate(queries_.rotation(sequence, token), queries_.at(sequence, head, token),
                   queries_.size, problem_.scale.of_queries, prepared_ + row * query_step_);
  }

  /// `shared` counts the shared heads of all sequences.
  void attend(int64_t shared, int64_t span) const {
    const int64_t sequence = shared / problem_.shared_heads;
    const float* keys = problem_.keys_of(sequence, shared % problem_.shared_heads);
    const float* values = problem_.values_of(sequence, shared % problem_.shared_heads);
    const int64_t begin = (first_span(sequence) + span) * kKeys;
    const int64_t next = std::min(begin + kKeys, problem_.length(sequence));
    const int64_t ahead = std::min(kKeys, problem_.length(sequence) - next);
    const int64_t rows = problem_.group * queries_.count;
    for (int64_t i = 0; i < rows; ++i) {
      const int64_t row = shared * rows + i;
      const Query query = query_at(row);
      const Range seen = problem_.reach(sequence, query.token, query.token + 1);
      const int64_t first = std::max(seen.first, begin);
      const int64_t last = std::min(seen.last, next);
      if (first >= last) continue;
      const int64_t prefetched = next + ahead * i / rows;
      kernel_.attend({.query = prepared_ + row * query_step_,
                      .keys = keys + first * queries_.size,
                      .values = values + first * problem_.width,
                      .count = last - first,
                      .depth = queries_.size,
                      .width = problem_.width,
                      .mask = shifted(problem_.mask.row(sequence, query.head, query.token), first),
                      .fill = shifted(problem_.fill.row(sequence, query.head, query.token), first),
                      .scale = problem_.scale.of_scores,
                      .softcap = problem_.settings.softcap,
                      .hides = problem_.settings.hides,
                      .zero_nan = problem_.settings.zero_nan,
                      .partial = partial(row, span),
                      .keys_ahead = keys + prefetched * queries_.size,
                      .values_ahead = values + prefetched * problem_.width,
                      .ahead_rows = next + ahead * (i + 1) / rows - prefetched});
    }
  }

  void merge(int64_t row) const {
    const auto [sequence, head, token] = query_at(row);
    const Range own = spans_of(problem_.reach(sequence, token, token + 1));
    const int64_t count = own.last - own.first;
    kernel_.merge({.partials = partial(row, count == 0 ? 0 : own.first - first_span(sequence)),
                   .count = count,
                   .step = partial_step_,
                   .width = problem_.width,
                   .sink = problem_.sink(head),
                   .zero_nan = problem_.settings.zero_nan,
                   .result = problem_.result(sequence, head, token)});
  }

  const GroupedProblem& problem_;
  const NewTokens& queries_;
  const CachedAttentionKernel& kernel_;
  int64_t rows_;
  int64_t query_step_;
  int64_t partial_step_;
  int64_t spans_ = 0;  ///< The most that a sequence has.
  float* prepared_;
  float* partials_;
};

}  // namespace

void attend_by_spans(const GroupedProblem& problem, ElasticLaunch& launch, const Kernels& kernels) {
  SpanAttention(problem, launch, kernels).run(launch.team);
}

}  // namespace ferrule::cpu
