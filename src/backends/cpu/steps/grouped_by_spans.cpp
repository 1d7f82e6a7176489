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
    team.for_each(tasks(), [&](int64_t task, int) { attend(task); });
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
  int64_t tasks() const { return problem_.batch * problem_.shared_heads * spans_; }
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

  /// A task's keys and values. They may be none.
  struct Span {
    const float* keys;  ///< Of the whole head.
    const float* values;
    int64_t first;
    int64_t last;
  };
  Span span_of(int64_t task) const {
    const int64_t sequence = task / spans_ / problem_.shared_heads;
    const int64_t head = task / spans_ % problem_.shared_heads;
    const int64_t length = problem_.length(sequence);
    const int64_t first = std::min((first_span(sequence) + task % spans_) * kKeys, length);
    return {problem_.keys_of(sequence, head), problem_.values_of(sequence, head), first,
            std::min(first + kKeys, length)};
  }

  void attend(int64_t task) const {
    const Span span = span_of(task);
    // A thread's tasks are mostly neighbours.
    const Span next = span_of(std::min(task + 1, tasks() - 1));
    const int64_t tokens = queries_.count;
    for (int64_t token = 0; token < tokens; ++token) {
      for (int64_t member = 0; member < problem_.group; member += AttentionSpan::kMostQueries) {
        const int64_t row = (task / spans_ * problem_.group + member) * tokens + token;
        const Query query = query_at(row);
        const Range seen = problem_.reach(query.sequence, token, token + 1);
        const int64_t first = std::max(seen.first, span.first);
        const int64_t last = std::min(seen.last, span.last);
        if (first >= last) continue;
        const auto rows = [&](const GroupedProblem::Bias& bias) {
          return AttentionSpan::Rows<const float>{
              shifted(bias.row(query.sequence, query.head, token), first), bias.head_step};
        };
        kernel_.attend(
            {.query_count = std::min(AttentionSpan::kMostQueries, problem_.group - member),
             .queries = {prepared_ + row * query_step_, tokens * query_step_},
             .keys = span.keys + first * queries_.size,
             .values = span.values + first * problem_.width,
             .count = last - first,
             .depth = queries_.size,
             .width = problem_.width,
             .mask = rows(problem_.mask),
             .fill = rows(problem_.fill),
             .scale = problem_.scale.of_scores,
             .softcap = problem_.settings.softcap,
             .hides = problem_.settings.hides,
             .zero_nan = problem_.settings.zero_nan,
             .partials = {partial(row, task % spans_), tokens * spans_ * partial_step_},
             .ahead = next.keys + next.first * queries_.size});
      }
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
