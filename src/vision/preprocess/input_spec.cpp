#include "vision/preprocess/input_spec.h"

#include <algorithm>

#include "base/check.h"
#include "engine/access.h"
#include "engine/run/checks.h"

namespace ferrule::vision {

Shape InputSpec::shape() const {
  const Shape batched =
      is_channels_last ? Shape{1, height, width, channels} : Shape{1, channels, height, width};
  return std::span(batched).subspan(has_batch ? 0 : 1);
}

const ValueInfo& picture_input(const Engine& engine, std::string_view name) {
  const engine::Core& core = EngineAccess::core(engine);
  if (!name.empty()) {
    return engine::input_at(core.signature(), engine::find_input(core.signature(), name));
  }
  require(
      engine.inputs().size() == 1,
      "{} has {} inputs, and only a model of one can be fed with pictures alone. Fix the others "
      "with the graph editor",
      core.source().name(), engine.inputs().size());
  return engine.inputs()[0];
}

InputSpec spec_of(const Engine& engine, const ValueInfo& input, const Preprocessing& options) {
  const engine::Core& core = EngineAccess::core(engine);
  const std::string described = fmt::format("input \"{}\" of {} is {}", input.name,
                                            core.source().name(), to_string(input.type));
  // With no shape declared, the commonest is assumed.
  const std::vector<Axis> axes = input.type.shape.value_or(std::vector<Axis>{{}, {3}, {}, {}});
  InputSpec spec{.type = input.type.element_type, .has_batch = axes.size() == 4};
  require(input.type.kind == Value::Kind::Tensor && (axes.size() == 3 || axes.size() == 4) &&
              (spec.type == DataType::Float32 || spec.type == DataType::Float16 ||
               spec.type == DataType::UInt8),
          "{}, but a picture needs float32, float16 or uint8 of 3 or 4 axes", described);

  const size_t first = spec.has_batch ? 1 : 0;
  const auto is_channels = [](const Axis& axis) { return axis.size == 1 || axis.size == 3; };
  spec.is_channels_last = !is_channels(axes[first]) && is_channels(axes.back());
  const Axis& channels = spec.is_channels_last ? axes.back() : axes[first];
  require(is_channels(channels) || !channels.size,
          "{}, but a picture needs 1 or 3 channels, before or after its height and width",
          described);
  spec.channels = static_cast<int>(channels.size.value_or(3));

  const Shapes& usual = core.options().opt_shapes;
  const auto size_on = [&](size_t axis, int asked, std::string_view what) {
    const std::optional<int64_t> fixed = axes[axis].size;
    require(asked == 0 || !fixed || *fixed == asked,
            "{}, so its {} cannot be {}. Leave the size out", described, what, asked);
    if (asked != 0 || fixed) return static_cast<int>(fixed.value_or(asked));
    require(usual.contains(input.name),
            "{}, which leaves the {} free. Give a size, such as 640x480", described, what);
    return static_cast<int>(usual.at(input.name)[axis]);
  };
  const size_t height_axis = first + (spec.is_channels_last ? 0 : 1);
  spec.height = size_on(height_axis, options.height, "height");
  spec.width = size_on(height_axis + 1, options.width, "width");
  return spec;
}

}  // namespace ferrule::vision
