#include "backends/cpu/steps/grouped_attention.h"

#include <algorithm>
#include <cmath>

#include "runtime/cache.h"

namespace ferrule::cpu {
namespace {

/// Positions and windows beyond this see all or nothing, and adding them cannot overflow.
constexpr int64_t kFarthest = int64_t{1} << 60;

int64_t broadcast_batch(const ElasticLaunch& launch, int64_t batch) {
  for (const size_t index :
       {ops::kKeysInput, ops::kValuesInput, ops::kCachedMaskInput, ops::kCachedFillInput}) {
    const Tensor* input = launch.input(index);
    if (input == nullptr || input->rank() != 4 || input->shape()[0] == 1) continue;
    require(batch == 1 || batch == input->shape()[0],
            "there are queries for {} sequences, but input {} is {}", batch, index, input->shape());
    batch = input->shape()[0];
  }
  return batch;
}

const float* head_in(const Tensor& cache, int64_t sequence, int64_t head) {
  const Shape& shape = cache.shape();
  return cache.data<float>() + ((shape[0] == 1 ? 0 : sequence) * shape[1] + head) *
                                   runtime::capacity_of(cache) * shape[3];
}

class GroupedStep final : public ElasticStep {
 public:
  GroupedStep(const ir::Attributes& attributes, const Kernels& kernels)
      : range_(ops::HeadRange::of(attributes)),
        settings_(ops::GroupedSettings::of(attributes)),
        is_interleaved_(attributes.flag("interleaved")),
        kernels_(kernels) {
    kernel = "grouped_attention";
  }

  void run_elastic(ElasticLaunch& launch) const override {
    const NewTokens queries(launch, range_, is_interleaved_);
    const GroupedProblem problem(launch, queries, settings_);
    if (problem.batch * queries.heads * queries.count * problem.width == 0) return;
    (queries.count <= ops::kMostDecodedTokens ? attend_by_spans : attend_by_blocks)(problem, launch,
                                                                                    kernels_);
  }

 private:
  ops::HeadRange range_;
  ops::GroupedSettings settings_;
  bool is_interleaved_;
  const Kernels& kernels_;
};

}  // namespace

GroupedProblem::GroupedProblem(ElasticLaunch& launch, const NewTokens& queries,
                               const ops::GroupedSettings& settings)
    : queries(queries),
      settings(settings),
      scale(settings.scale_for(queries.size)),
      batch(broadcast_batch(launch, queries.batch)),
      keys_(required_input(launch, ops::kKeysInput, 4)),
      values_(required_input(launch, ops::kValuesInput, 4)),
      key_count_(keys_.shape()[2]),
      starts_(launch.input(ops::kStartsInput), batch),
      lengths_(launch.input(ops::kLengthsInput), batch) {
  shared_heads = keys_.shape()[1];
  width = values_.shape()[3];
  require(keys_.shape()[3] == queries.size && queries.size > 0 &&
              values_.shape()[1] == shared_heads && values_.shape()[2] == key_count_,
          "keys of shape {} and values of shape {} do not fit queries of size {}", keys_.shape(),
          values_.shape(), queries.size);
  require(shared_heads > 0 && queries.heads % shared_heads == 0,
          "{} query heads cannot share {} key and value heads", queries.heads, shared_heads);
  require(!queries.rotates() || batch == queries.batch,
          "there are queries for {} sequences, but keys or a bias for {}", queries.batch, batch);
  group = queries.heads / shared_heads;
  mask = read_bias(launch.input(ops::kCachedMaskInput), expanded_mask_);
  fill = read_bias(launch.input(ops::kCachedFillInput), expanded_fill_);
  if (const Tensor* sinks = launch.input(ops::kSinksInput)) {
    require(sinks->size() == queries.heads, "head_sink has {} elements, but there are {} heads",
            sinks->size(), queries.heads);
    sinks_ = sinks->data<float>();
  }
  result_step = settings.merges ? queries.heads * width : width;
  const Shape shape = settings.merges ? Shape{batch, queries.count, queries.heads, width}
                                      : Shape{batch, queries.heads, queries.count, width};
  results_ = launch.output(DataType::Float32, shape).data<float>();
}

GroupedProblem::Bias GroupedProblem::read_bias(const Tensor* given, Tensor& expanded) {
  if (given == nullptr) return {};
  Shape shape{1, 1, 1, 1};
  const Shape scores{batch, queries.heads, queries.count, key_count_};
  bool fits = given->rank() <= 4;
  if (fits) std::ranges::copy(given->shape(), shape.end() - given->rank());
  for (size_t axis = 0; axis < 3; ++axis) fits &= shape[axis] == 1 || shape[axis] == scores[axis];
  if (fits && shape[3] == 1 &&
      (settings.short_mask == ops::ShortMask::Broadcasts || given->rank() == 0)) {
    Ints strides = strides_of(shape);
    strides[3] = 0;
    shape[3] = key_count_;
    expanded = uninitialized(DataType::Float32, shape);
    copy_strided(*given, 0, strides, expanded, 0, strides_of(shape), shape);
    given = &expanded;
  }
  int64_t least = settings.short_mask == ops::ShortMask::Broadcasts ? key_count_ : 0;
  for (int64_t i = 0; settings.short_mask == ops::ShortMask::CoversLengths && i < batch; ++i) {
    least = std::max(least, length(i));
  }
  require(fits && shape[3] >= least && shape[3] <= key_count_,
          "a mask of shape {} does not fit scores of shape {}", given->shape(), scores);
  key_count_ = shape[3];
  const auto step = [&](size_t axis) { return shape[axis] == 1 ? 0 : strides_of(shape)[axis]; };
  return {given->data<float>(), step(0), step(1), step(2)};
}

int64_t GroupedProblem::start(int64_t sequence) const {
  return std::clamp(starts_.value_or(sequence, 0), -kFarthest, kFarthest);
}

int64_t GroupedProblem::length(int64_t sequence) const {
  return std::clamp<int64_t>(lengths_.value_or(sequence, key_count_), 0, key_count_);
}

GroupedProblem::Range GroupedProblem::reach(int64_t sequence, int64_t first, int64_t last) const {
  const auto side = [](int64_t limit) {
    return limit < 0 ? 2 * kFarthest : std::min(limit, kFarthest);
  };
  const int64_t keys = length(sequence);
  const int64_t end =
      std::clamp<int64_t>(start(sequence) + last + side(settings.reach.right), 0, keys);
  return {std::clamp<int64_t>(start(sequence) + first - side(settings.reach.left), 0, end), end};
}

const float* GroupedProblem::keys_of(int64_t sequence, int64_t shared_head) const {
  return head_in(keys_, sequence, shared_head);
}

const float* GroupedProblem::values_of(int64_t sequence, int64_t shared_head) const {
  return head_in(values_, sequence, shared_head);
}

float* GroupedProblem::result(int64_t sequence, int64_t head, int64_t query) const {
  return results_ + sequence * queries.heads * queries.count * width +
         head * (settings.merges ? width : queries.count * width) + query * result_step;
}

float GroupedProblem::sink(int64_t head) const {
  return sinks_ == nullptr ? -INFINITY : sinks_[head];
}

StepPtr bind_grouped_attention(const Binding& binding, const Kernels& kernels) {
  return std::make_unique<GroupedStep>(binding.node.attributes, kernels);
}

}  // namespace ferrule::cpu
