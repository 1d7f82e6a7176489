// Appends new tokens to a KV cache. The past is copied only if the present lies elsewhere.
#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/new_tokens.h"
#include "base/convert.h"
#include "runtime/cache.h"

namespace ferrule::cpu {
namespace {

class AppendStep final : public ElasticStep {
 public:
  AppendStep(const ir::Attributes& attributes, const Kernels& kernels)
      : range_(ops::HeadRange::of(attributes)),
        is_interleaved_(attributes.flag("interleaved")),
        kernel_(*kernels.cached_attention) {
    kernel = "append";
  }

  void run_elastic(ElasticLaunch& launch) const override {
    const NewTokens tokens(launch, range_, is_interleaved_);
    const Tensor* past = checked_past(launch, tokens);
    const int64_t past_length = past == nullptr ? 0 : runtime::length_of(*past);
    const Tensor* total = launch.input(ops::kTotalInput);
    const int64_t length = total == nullptr ? past_length + tokens.count
                                            : std::max(element_as<int64_t>(*total), past_length);
    const PerSequence starts(launch.input(ops::kStartsInput), tokens.batch);
    const PerSequence lengths(launch.input(ops::kLengthsInput), tokens.batch);
    const auto start_of = [&](int64_t sequence) {
      if (total == nullptr) return past_length;
      const int64_t queries = element_as<int64_t>(required_input(launch, ops::kQueryCountInput, 0));
      return ops::checked_start(starts.value_or(sequence, 0), lengths.value_or(sequence, 0),
                                tokens.count, tokens.count, queries, past_length, length);
    };
    // A cache that is updated in place must stay as it was if any sequence is refused.
    for (int64_t sequence = 0; sequence < tokens.batch; ++sequence) start_of(sequence);

    Tensor& present =
        launch.output(DataType::Float32, {tokens.batch, tokens.heads, length, tokens.size});
    if (present.size() == 0) return;
    const bool is_in_place = past != nullptr && past->raw_data() == present.raw_data();
    const int64_t written = (is_in_place ? tokens.count : length) * tokens.size;
    const auto write_heads = [&](int64_t head, int64_t end, int) {
      for (; head < end; ++head) {
        const int64_t start = start_of(head / tokens.heads);
        float* cache = present.data<float>() + head * runtime::capacity_of(present) * tokens.size;
        if (!is_in_place && start > 0) copy_past(*past, head, start, cache);
        write_tokens(tokens, head, cache + start * tokens.size);
        const int64_t unset = std::max(start + tokens.count, is_in_place ? past_length : 0);
        std::fill(cache + unset * tokens.size, cache + length * tokens.size, 0.0F);
      }
    };
    launch.team.for_ranges(tokens.batch * tokens.heads, kElementsPerTask / (written + 1),
                           write_heads);
  }

 private:
  static const Tensor* checked_past(const ElasticLaunch& launch, const NewTokens& tokens) {
    const Tensor* past = launch.input(ops::kPastInput);
    if (past == nullptr) return nullptr;
    const Shape& shape = past->shape();
    require(shape.size() == 4 && shape == Shape{tokens.batch, tokens.heads, shape[2], tokens.size},
            "the past must have the shape {} x {} x ? x {}, but is {}", tokens.batch, tokens.heads,
            tokens.size, shape);
    return past;
  }

  static void copy_past(const Tensor& past, int64_t head, int64_t length, float* to) {
    const int64_t size = past.shape().back();
    const int64_t offset = head * runtime::capacity_of(past) * size;
    convert(static_cast<const std::byte*>(past.raw_data()) + offset * element_size(past.type()),
            past.type(), to, DataType::Float32, length * size);
  }

  void write_tokens(const NewTokens& tokens, int64_t head, float* to) const {
    const int64_t sequence = head / tokens.heads;
    for (int64_t token = 0; token < tokens.count; ++token, to += tokens.size) {
      kernel_.rotate(tokens.rotation(sequence, token),
                     tokens.at(sequence, head % tokens.heads, token), tokens.size, 1, to);
    }
  }

  ops::HeadRange range_;
  bool is_interleaved_;
  const CachedAttentionKernel& kernel_;
};

}  // namespace

StepPtr bind_append_to_cache(const Binding& binding, const Kernels& kernels) {
  return std::make_unique<AppendStep>(binding.node.attributes, kernels);
}

}  // namespace ferrule::cpu
