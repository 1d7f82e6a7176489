#include "backends/cpu/steps/block.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/packed.h"
#include "backends/cpu/steps/stem_rows.h"
#include "ops/fused/activation.h"

namespace ferrule::cpu {
namespace {

class Block final : public CpuOperator {
 public:
  explicit Block(const ir::Node& node) : layers_(node) {
    require(layers_.projection.exists ? !layers_.pools : node.input(ops::kResidualInput) == nullptr,
            "it has parts that do not go together");
  }

  void infer(ops::Inference& rule) const override {
    const ir::Dims x =
        layers_.stem ? stem_shape(*layers_.stem, rule.shape(0, 4)) : rule.shape(0, 4);
    const ConvShape& conv = layers_.conv;
    const int64_t channels = layers_.projection.channels;
    check_input_channels(x, layers_.stem ? conv.groups : layers_.expansion.channels);
    rule.set_fact(0, ir::Fact::tensor(DataType::Float32, windowed_shape(conv.window, x, channels)));
    rule.set_fact(1, ir::Fact::tensor(DataType::Float32, ir::Dims{x[0], 1, 1, channels}));
    check_epilogue(rule, conv.groups);
    if (rule.has(kExpansion.bias)) unify(rule.shape(kExpansion.bias, 1)[0], conv.groups, "a bias");
    if (rule.has(kProjection.bias)) unify(rule.shape(kProjection.bias, 1)[0], channels, "a bias");
  }

  double flops(ops::Inference& rule) const override {
    const auto work = [&](const BlockPointwise& layer, const ir::Fact& image) {
      return layer.exists ? static_cast<double>(element_count(image.sizes())) : 0;
    };
    const auto pixels = static_cast<double>(product(rule.output(0).sizes(), 0, 3));
    double expansion = work(layers_.expansion, rule.fact(0));
    if (const std::optional<ConvShape>& stem = layers_.stem) {
      const Shape middle = *ir::to_shape(stem_shape(*stem, rule.shape(0)));
      expansion = static_cast<double>(product(middle, 0, 3) * stem->taps() * stem->input_channels);
    }
    return 2 * static_cast<double>(layers_.conv.groups) *
           (expansion + work(layers_.projection, rule.output(0)) +
            pixels * static_cast<double>(layers_.conv.taps()));
  }

  StepPtr bind(const Binding& binding, const Kernels& kernels) const override {
    const ConvShape& conv = layers_.conv;
    require(conv.allows(ConvAlgorithm::Depthwise, kernels), "it is not depthwise");
    check_packed_size(binding, conv.packed_size(ConvAlgorithm::Depthwise, kernels));
    if (layers_.stem) {
      check_packed_size(binding, layers_.stem->packed_size(ConvAlgorithm::Direct, kernels),
                        kExpansion.weights);
    } else if (layers_.expansion.exists) {
      check_packed_size(binding,
                        packed_size(kernels, layers_.expansion.is_paired,
                                    layers_.expansion.channels, conv.groups),
                        kExpansion.weights);
    }
    if (layers_.projection.exists) {
      check_packed_size(binding,
                        packed_size(kernels, layers_.projection.is_paired, conv.groups,
                                    layers_.projection.channels),
                        kProjection.weights);
    }
    if (element_count(binding.output_shape()) > 0) {
      const Shape x = binding.input_shape(0);
      const bool slices = layers_.expansion.exists && !layers_.stem && !layers_.projection.exists &&
                          suits_slices(x, conv.groups);
      return (slices ? bind_block_by_slices : bind_block_by_rows)(layers_, binding, kernels);
    }
    return make_step({"block"},
                     [count = element_count(binding.output_shape(1))](const Launch& run) {
                       std::fill_n(run.output(1), count, NAN);  // The mean of no pixels.
                     });
  }

 private:
  BlockLayers layers_;
};

const ops::Registration kBlockOperator{{"Block", ops::make<Block>, ops::kNoTraits, kCpuDomain}};

}  // namespace

BlockPointwise::BlockPointwise(const ir::Node& node, const PointwiseSlots& layer, int64_t middle)
    : exists(node.input(layer.weights) != nullptr),
      is_paired(node.attributes.flag(layer.prefix + std::string(kPaired))),
      channels(exists ? node.attributes.integer(layer.prefix + std::string("channels")) : middle),
      activation(ops::read_activation(node.attributes, layer.prefix)) {}

BlockLayers::BlockLayers(const ir::Node& node)
    : conv(ConvShape::of_packed(node.attributes)),
      activation(ops::read_activation(node.attributes)),
      expansion(node, kExpansion, conv.groups),
      projection(node, kProjection, conv.groups),
      pools(node.output(1) != nullptr) {
  ir::Attributes of_stem;
  for (const ir::Attribute& each : node.attributes.all()) {
    if (each.name.starts_with(kStemPrefix))
      of_stem.set(each.name.substr(kStemPrefix.size()), each.content);
  }
  if (!of_stem.all().empty()) stem = ConvShape::of_packed(of_stem);
}

}  // namespace ferrule::cpu
