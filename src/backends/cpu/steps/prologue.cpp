#include "backends/cpu/steps/prologue.h"

#include "ops/fused/activation.h"

namespace ferrule::cpu {

LayerPrologue::LayerPrologue(const ir::Node& node, bool is_paired, int64_t depth)
    : exists_(node.input(kPrologueScaleInput) != nullptr), depth_(depth) {
  const std::string prefix = kPrologue;
  const std::string norm(node.attributes.text(prefix + "norm", ""));
  prologue_.normalizes = !norm.empty();
  prologue_.centres = norm == "layer";
  prologue_.epsilon = node.attributes.real(prefix + "epsilon", 0);
  prologue_.activation = ops::read_activation(node.attributes, prefix);
  require(!exists_ || (is_paired && (norm.empty() || depth <= PairedLayout::kMostDepth)),
          "its prologue does not fit it");
}

void LayerPrologue::check(const Binding& binding) const {
  for (const size_t input : {kPrologueScaleInput, kPrologueShiftInput}) {
    require(!binding.rule.has(input) || element_count(binding.input_shape(input)) == depth_,
            "its prologue does not fit it");
  }
}

RowPrologue LayerPrologue::of(const Launch& launch) const {
  RowPrologue prologue = prologue_;
  prologue.scale = launch.input(kPrologueScaleInput);
  prologue.shift = launch.input(kPrologueShiftInput);
  return prologue;
}

}  // namespace ferrule::cpu
