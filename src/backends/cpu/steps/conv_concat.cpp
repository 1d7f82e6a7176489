#include "backends/cpu/steps/conv_concat.h"

#include <array>
#include <optional>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/conv.h"
#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/packed.h"
#include "ops/fused/activation.h"

namespace ferrule::cpu {
namespace {

class ConvConcat final : public CpuOperator {
 public:
  explicit ConvConcat(const ir::Node& node) {
    for (size_t input = 0; input < node.inputs().size(); input += kInputsPerPart) {
      std::optional<Layer>& layer = layers_.emplace_back();
      if (node.input(input + 1) == nullptr) continue;
      const std::string prefix = part_prefix(input / kInputsPerPart);
      ir::Attributes attributes;
      for (const ir::Attribute& each : node.attributes.all()) {
        if (each.name.starts_with(prefix))
          attributes.set(each.name.substr(prefix.size()), each.content);
      }
      layer = {ConvShape::of_packed(attributes), algorithm_of(attributes),
               ops::read_activation(attributes)};
    }
  }

  void infer(ops::Inference& rule) const override {
    require(rule.common_type() == DataType::Float32, "its inputs must be float32");
    ir::Dims whole = shape_of_part(rule, 0);
    for (size_t part = 1; part < layers_.size(); ++part) {
      const ir::Dims shape = shape_of_part(rule, part);
      require(shape.size() == whole.size(), "its parts have different ranks");
      for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
        whole[axis] = unify(whole[axis], shape[axis], "the sizes of the parts that are joined");
      }
      whole.back() = whole.back() + shape.back();
    }
    rule.set_fact(0, ir::Fact::tensor(DataType::Float32, whole));
  }

  double flops(ops::Inference& rule) const override {
    const Shape y = rule.output(0).sizes();
    double weights = 0;
    for (const std::optional<Layer>& layer : layers_) {
      if (!layer) continue;
      const ConvShape& conv = layer->conv;
      const int64_t depth = conv.taps() * conv.input_channels / conv.groups;
      weights += static_cast<double>(depth * conv.output_channels);
    }
    return 2 * weights * static_cast<double>(product(y, 0, y.size() - 1));
  }

  StepPtr bind(const Binding& binding, const Kernels& kernels) const override {
    const Shape y = binding.output_shape();
    StepTraits traits{"conv_concat"};
    std::vector<std::pair<StepPtr, int64_t>> parts;
    int64_t offset = 0;
    for (size_t part = 0; part < layers_.size(); ++part) {
      const Shape x = binding.input_shape(part * kInputsPerPart);
      const std::optional<Layer>& layer = layers_[part];
      StepPtr step =
          layer ? bind_layer(*layer, part, binding, kernels) : bind_copy(x, y.back(), kernels);
      traits.scratch_bytes = std::max(traits.scratch_bytes, step->scratch_bytes);
      traits.cache_block_bytes = std::max(traits.cache_block_bytes, step->cache_block_bytes);
      parts.emplace_back(std::move(step), offset);
      offset += layer ? layer->conv.output_channels : x.back();
    }
    return make_step(traits, [parts = std::move(parts)](const Launch& launch) {
      for (size_t part = 0; part < parts.size(); ++part) {
        const size_t first = part * kInputsPerPart;
        const size_t count = std::min(kInputsPerPart, launch.inputs.size() - first);
        void* const output = launch.output() + parts[part].second;
        parts[part].first->run({launch.inputs.subspan(first, count),
                                {&output, 1},
                                launch.scratch,
                                launch.team,
                                launch.cache_blocks});
      }
    });
  }

 private:
  struct Layer {
    ConvShape conv;
    ConvAlgorithm algorithm;
    Activation activation;
  };

  ir::Dims shape_of_part(const ops::Inference& rule, size_t part) const {
    const size_t input = part * kInputsPerPart;
    const ir::Dims& x = rule.shape(input);
    require(!x.empty(), "its parts must have channels");
    const std::optional<Layer>& layer = layers_[part];
    if (!layer) return x;
    const ConvShape& conv = layer->conv;
    check_input_channels(x, conv.input_channels);
    if (rule.has(input + 2))
      unify(rule.shape(input + 2, 1)[0], conv.output_channels, "the bias and the channels");
    return windowed_shape(conv.window, x, conv.output_channels);
  }

  static StepPtr bind_layer(const Layer& layer, size_t part, const Binding& binding,
                            const Kernels& kernels) {
    const ConvShape& conv = layer.conv;
    require(conv.allows(layer.algorithm, kernels) && can_leave_gaps(layer.algorithm),
            "its algorithm does not fit it");
    check_packed_size(binding, conv.packed_size(layer.algorithm, kernels),
                      part * kInputsPerPart + 1);
    const Shape x = binding.input_shape(part * kInputsPerPart);
    return bind_conv({kernels, conv, conv.window.place(middle_axes(x), conv.window.kernel_shape),
                      x[0], layer.activation, binding.threads, binding.output_shape().back()},
                     layer.algorithm);
  }

  static StepPtr bind_copy(const Shape& x, int64_t step, const Kernels& kernels) {
    const int64_t width = x.back();
    const int64_t rows = width == 0 ? 0 : element_count(x) / width;
    return make_step({"copy"}, [=, &kernels](const Launch& launch) {
      launch.team.for_ranges(
          rows, kElementsPerTask / (width + 1), [&](int64_t first, int64_t last, int) {
            kernels.copy(launch.input(0) + first * width, width, launch.output() + first * step,
                         step, last - first, width);
          });
    });
  }

  std::vector<std::optional<Layer>> layers_;
};

const ops::Registration kConvConcatOperator{
    {"ConvConcat", ops::make<ConvConcat>, ops::kNoTraits, kCpuDomain}};

}  // namespace
}  // namespace ferrule::cpu
