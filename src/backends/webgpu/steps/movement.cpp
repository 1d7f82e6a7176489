// Concat, Split and the gathers.
#include <algorithm>

#include "backends/webgpu/steps/steps.h"

namespace ferrule::webgpu {
namespace {

/// Some neighbouring columns of a Concat's result or a Split's input, seen as a matrix.
struct Part {
  size_t operand;
  int64_t first;
  int64_t width;
};

Kernel parts_kernel(const Binding& binding, std::span<const Part> parts, int64_t rows,
                    int64_t whole_width, bool wide) {
  const bool joins = binding.node.is("Concat");
  Kernel kernel;
  joins ? write_output(kernel, "whole", binding, 0, wide)
        : read_input(kernel, "whole", binding, 0, wide);
  const int64_t width = parts.back().first + parts.back().width - parts[0].first;
  std::string text =
      fill("let row = i / $0;\nlet column = i % $0 + $1;\nlet at = row * $2 + column;\n",
           {kernel.whole(width), kernel.whole(parts[0].first), kernel.whole(whole_width)});
  for (const Part& part : parts) {
    const std::string name = "part" + std::to_string(kernel.operands().size());
    joins ? read_input(kernel, name, binding, part.operand, wide)
          : write_output(kernel, name, binding, part.operand, wide);
    text += fill(joins ? "if (column - $1 < $2) { store_whole(at, $0(row * $2 + column - $1)); }\n"
                       : "if (column - $1 < $2) { store_$0(row * $2 + column - $1, whole(at)); }\n",
                 {name, kernel.whole(part.first), kernel.whole(part.width)});
  }
  kernel.for_each(rows * width, wide ? 4 : 1, text);
  return kernel;
}

/// Defines `fn position(at: u32, size: u32) -> u32`: an index as a position on an axis, or else 0
/// with a fault.
void read_indices(Kernel& kernel, const Binding& binding) {
  read_input(kernel, "indices", binding, 1);
  kernel.report_faults(&binding.node);
  kernel.add(R"(
fn position(at: u32, size: u32) -> u32 {
  let index = indices(at);
  let counted = select(index, add_64(index, vec2u(size, 0u)), index.y != 0u);
  if (counted.y == 0u && counted.x < size) { return counted.x; }
  report(index, size);
  return 0u;
}
)");
}

}  // namespace

StepPtr bind_parts(const Binding& binding, const Backend& backend) {
  const bool joins = binding.node.is("Concat");
  const ops::Inference& rule = binding.rule;
  const Shape whole = joins ? binding.output_shape() : binding.input_shape(0);
  const gpu::Span span =
      gpu::span_along(whole, binding.node.attributes.integer("axis", joins ? 1 : 0));
  bool wide = is_device_float(rule.type(0));
  std::vector<Part> parts;
  int64_t width = 0;
  for (size_t i = 0; i < (joins ? rule.input_count() : rule.output_count()); ++i) {
    if (!(joins ? rule.has(i) : rule.wants(i))) return nullptr;
    const int64_t own =
        element_count(joins ? binding.input_shape(i) : binding.output_shape(i)) / span.outer;
    if (own > 0) parts.push_back({i, width, own});
    wide = wide && own % 4 == 0;
    width += own;
  }

  // A dispatch takes as many parts as it has bindings for.
  const Device& device = backend.webgpu_device();
  const auto bindings_for = [&](int64_t columns) {
    return ceil_div(columns * span.outer * static_cast<int64_t>(element_size(rule.type(0))),
                    static_cast<int64_t>(device.chunk_bytes()));
  };
  auto step = std::make_unique<KernelStep>();
  step->kernel = "copy";
  for (size_t first = 0, last = 0; first < parts.size(); first = last) {
    int64_t bindings = bindings_for(width) + bindings_for(parts[last++].width);
    for (; last < parts.size(); ++last) {
      bindings += bindings_for(parts[last].width);
      if (bindings > device.driver().adapter().limits.bindings) break;
    }
    step->kernels.push_back(parts_kernel(binding, std::span(parts).subspan(first, last - first),
                                         span.outer, width, wide));
  }
  return step;
}

StepPtr bind_gather(const Binding& binding) {
  const std::optional<gpu::GatherShape> shape = gpu::gather_shape(binding);
  if (!shape) return nullptr;
  const bool wide = is_device_float(binding.rule.type(0)) && shape->inner % 4 == 0;
  Kernel kernel;
  read_input(kernel, "x", binding, 0, wide);
  write_output(kernel, "y", binding, 0, wide);
  read_indices(kernel, binding);
  kernel.set("count", shape->count);
  kernel.set("inner", shape->inner);
  kernel.set("outer_step", shape->outer_step);
  kernel.define("TUPLE", shape->indexed.rank);
  std::string text = "let first = i / p.inner % p.count * TUPLE;\nvar row = 0u;\n";
  for (int axis = 0; axis < shape->indexed.rank; ++axis) {
    text += fill("row = row * $0 + position(first + $1u, $0);\n",
                 {kernel.whole(shape->indexed.sizes[axis]), std::to_string(axis)});
  }
  kernel.for_each(
      element_count(binding.output_shape()), wide ? 4 : 1,
      text + "store_y(i, x(i / p.inner / p.count * p.outer_step + row * p.inner + i % p.inner));");
  return step_of("gather", std::move(kernel));
}

StepPtr bind_gather_elements(const Binding& binding) {
  const std::optional<gpu::GatherElementsShape> shape = gpu::gather_elements_shape(binding);
  if (!shape || is_device_float(binding.rule.type(1))) return nullptr;
  const auto& [walk, size, step] = *shape;
  Kernel kernel;
  read_input(kernel, "x", binding, 0);
  write_output(kernel, "y", binding, 0);
  read_indices(kernel, binding);
  kernel.for_each(walk.axes.count, 1,
                  fill("$0store_y(i, x($1 + position(i, $2) * $3));",
                       {kernel.unravel(walk.axes), kernel.offset(walk.axes, walk.views[0]),
                        kernel.whole(size), kernel.whole(step)}));
  return step_of("gather", std::move(kernel));
}

}  // namespace ferrule::webgpu
