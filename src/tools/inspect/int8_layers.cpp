#include "tools/inspect/int8_layers.h"

#include <algorithm>

#include "engine/access.h"
#include "engine/text.h"

namespace ferrule {

std::vector<Int8Layer> tools::int8_layers_of(const quantization::Decisions& decisions) {
  // Many layers gain from a little smoothing, so only a scale of 32 or more counts as an outlier. A
  // smoothing scale is stored as an integer e, and is 2^(e/4).
  const auto is_outlier = [](int e) { return e >= 20; };
  std::vector<Int8Layer> layers;
  for (const quantization::LayerDecision& layer : decisions.layers) {
    if (layer.is_fp32()) continue;
    layers.push_back({.name = layer.name,
                      .is_smoothed = !layer.smoothing.empty(),
                      .has_outliers = std::ranges::any_of(layer.smoothing, is_outlier)});
    if (!layer.input_params) continue;
    layers.back().scale = layer.input_params->scale;
    layers.back().zero_point = layer.input_params->zero_point;
  }
  return layers;
}

std::vector<Int8Layer> int8_layers(const Engine& engine) {
  const engine::Core& core = EngineAccess::core(engine);
  if (core.precision() != Precision::Int8) return {};
  return tools::int8_layers_of(core.decisions());
}

std::string to_string(const std::vector<Int8Layer>& layers) {
  size_t fixed = 0;
  std::string rescaled;
  for (const Int8Layer& layer : layers) {
    if (layer.scale) ++fixed;
    if (layer.has_outliers) rescaled += (rescaled.empty() ? "" : ", ") + layer.name;
  }
  return engine::report_line("int8 layers",
                             fmt::format("{} static, {} dynamic", fixed, layers.size() - fixed)) +
         (rescaled.empty() ? "" : engine::report_line("rescaled", "(outliers) " + rescaled));
}

}  // namespace ferrule
