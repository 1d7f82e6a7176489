// ferrule.cpu::Moments: for an NHWC image whose channels are in "groups", the mean of each
// channel's group and the inverse of its standard deviation, shaped to broadcast against the image.
#include <algorithm>
#include <cmath>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

/// Uses the shifted-data algorithm for variance. Each chunk of pixels is read once and summed
/// relative to its first pixel, which is near enough to the mean for float32. The chunks are
/// combined in float64.
class MomentsStep final : public runtime::Step {
 public:
  MomentsStep(const Kernels& kernels, const Shape& shape, int64_t groups, double epsilon)
      : kernels_(kernels),
        images_(shape[0]),
        pixels_(product(shape, 1, shape.size() - 1)),
        channels_(shape.back()),
        groups_(groups),
        chunks_(ceil_div(pixels_, kChunk)),
        epsilon_(epsilon) {
    kernel = "moments";
    scratch_bytes = float_bytes(images_ * chunks_ * 2 * channels_);
  }

  void run(const Launch& launch) const override {
    launch.team.for_ranges(images_ * chunks_, kElementsPerTask / (kChunk * channels_),
                           [&](int64_t first, int64_t last, int) {
                             for (int64_t chunk = first; chunk < last; ++chunk) {
                               float* sums = sums_of(launch, chunk);
                               kernels_.column_moments(start_of(launch, chunk), size_of(chunk),
                                                       channels_, sums, sums + channels_);
                             }
                           });
    launch.team.for_ranges(images_ * groups_, 1024 / (chunks_ * channels_ / groups_ + 1),
                           [&](int64_t first, int64_t last, int) {
                             for (int64_t group = first; group < last; ++group) {
                               combine(launch, group / groups_, group % groups_);
                             }
                           });
  }

 private:
  static constexpr int64_t kChunk = 64;

  int64_t size_of(int64_t chunk) const {
    return std::min(kChunk, pixels_ - chunk % chunks_ * kChunk);
  }
  const float* start_of(const Launch& launch, int64_t chunk) const {
    return launch.input(0) + (chunk / chunks_ * pixels_ + chunk % chunks_ * kChunk) * channels_;
  }
  float* sums_of(const Launch& launch, int64_t chunk) const {
    return scratch_floats(launch) + chunk * 2 * channels_;
  }

  void combine(const Launch& launch, int64_t image, int64_t group) const {
    const int64_t width = channels_ / groups_;
    const int64_t first = group * width;
    const double origin = pixels_ == 0 ? 0 : start_of(launch, image * chunks_)[first];
    double sum = 0;
    double squares = 0;
    for (int64_t chunk = image * chunks_; chunk < (image + 1) * chunks_; ++chunk) {
      const float* centres = start_of(launch, chunk);
      const float* sums = sums_of(launch, chunk);
      const auto size = static_cast<double>(size_of(chunk));
      for (int64_t c = first; c < first + width; ++c) {
        const double shift = centres[c] - origin;
        sum += sums[c] + size * shift;
        squares += sums[channels_ + c] + shift * (2 * sums[c] + size * shift);
      }
    }
    const auto count = static_cast<double>(pixels_ * width);
    const double mean = sum / count;
    const double variance = std::max(squares / count - mean * mean, 0.0);
    const int64_t at = image * channels_ + first;
    std::fill_n(launch.output(0) + at, width, static_cast<float>(origin + mean));
    std::fill_n(launch.output(1) + at, width,
                static_cast<float>(1 / std::sqrt(variance + epsilon_)));
  }

  const Kernels& kernels_;
  int64_t images_;
  int64_t pixels_;
  int64_t channels_;
  int64_t groups_;
  int64_t chunks_;
  double epsilon_;
};

class GroupMoments final : public CpuOperator {
 public:
  explicit GroupMoments(const ir::Node& node)
      : groups_(node.attributes.integer("groups")), epsilon_(node.attributes.real("epsilon")) {
    require(groups_ > 0 && node.output(0) != nullptr && node.output(1) != nullptr,
            "it needs groups and two outputs");
  }

  void infer(ops::Inference& rule) const override {
    require(rule.type(0) == DataType::Float32, "its input must be float32");
    const ir::Dims& x = rule.shape(0);
    const ir::Dims ones(middle_axes(x).size(), 1);
    const ir::Dims shape = channels_last(x[0], ones, x.back());
    require(!x.back().is_constant() || x.back().value() % groups_ == 0,
            "its channels do not fit its groups");
    for (const size_t output : {0, 1}) {
      rule.set_fact(output, ir::Fact::tensor(DataType::Float32, shape));
    }
  }

  StepPtr bind(const Binding& binding, const Kernels& kernels) const override {
    return std::make_unique<MomentsStep>(kernels, binding.input_shape(0), groups_, epsilon_);
  }

 private:
  int64_t groups_;
  float epsilon_;
};

const ops::Registration kMomentsOperator{
    {"Moments", ops::make<GroupMoments>, ops::kNoTraits, kCpuDomain}};

}  // namespace
}  // namespace ferrule::cpu
