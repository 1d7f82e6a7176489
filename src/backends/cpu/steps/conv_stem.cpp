// ferrule.cpu::Stem: a direct ferrule.cpu::Conv without a residual, whose input is NCHW.
#include <algorithm>

#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/packed.h"
#include "backends/cpu/steps/stem_rows.h"
#include "ops/fused/activation.h"
#include "ops/math/matmul.h"

namespace ferrule::cpu {
namespace {

class Stem final : public CpuOperator {
 public:
  explicit Stem(const ir::Node& node)
      : conv_(ConvShape::of_packed(node.attributes)),
        activation_(ops::read_activation(node.attributes)) {}

  void infer(ops::Inference& rule) const override {
    rule.set_type(0, DataType::Float32);
    rule.set_shape(0, stem_shape(conv_, rule.shape(0, 4)));
    check_epilogue(rule, conv_.output_channels);
  }

  double flops(ops::Inference& rule) const override {
    return ops::matmul_flops(rule, conv_.taps() * conv_.input_channels);
  }

  StepPtr bind(const Binding& binding, const Kernels& kernels) const override {
    check_packed_size(binding, conv_.packed_size(ConvAlgorithm::Direct, kernels));
    const Shape y = binding.output_shape();
    const int64_t band = std::clamp<int64_t>(y[0] * y[1] / (4 * binding.threads), 1, 4);
    const int64_t bands = ceil_div(y[1], band);
    const int64_t step = std::max(y[3], binding.output_pitch());
    const StemRows rows(kernels, conv_, binding.input_shape(0), activation_, band);
    const StepTraits traits{.kernel = "stem",
                            .cache_block_bytes = rows.patch_bytes() * binding.threads,
                            .has_pitched_outputs = true};
    return make_step(traits, [=](const Launch& launch) {
      launch.team.for_each(y[0] * bands, [&](int64_t task, int thread) {
        const int64_t image = task / bands;
        const int64_t top = task % bands * band;
        rows.run({launch.input(0), launch.input(1), launch.input(ops::kBiasInput), image, top,
                  std::min(band, y[1] - top), launch.output() + (image * y[1] + top) * y[2] * step,
                  step,
                  reinterpret_cast<float*>(launch.cache_blocks + thread * rows.patch_bytes())});
      });
    });
  }

 private:
  ConvShape conv_;
  Activation activation_;
};

const ops::Registration kStemOperator{{"Stem", ops::make<Stem>, ops::kNoTraits, kCpuDomain}};

}  // namespace

}  // namespace ferrule::cpu
