#include "backends/webgpu/steps/steps.h"

#include "backends/webgpu/functions.h"
#include "backends/webgpu/stream.h"
#include "ops/fused/activation.h"
#include "ops/fused/fused.h"

namespace ferrule::webgpu {
namespace {

gpu::Ref ref_in(const gpu::DeviceLaunch& launch, const Source& source) {
  switch (source.kind) {
    case Source::Kind::Input:
      return launch.inputs[source.index];
    case Source::Kind::Table:
      return launch.tables[source.index];
    case Source::Kind::Output:
      return launch.outputs[source.index];
    default:
      return {launch.scratch, DataType::Float32};
  }
}

}  // namespace

void KernelStep::enqueue(const gpu::DeviceLaunch& launch) const {
  std::vector<gpu::Ref> refs;
  for (const Kernel& each : kernels) {
    refs.clear();
    for (const Operand& operand : each.operands()) refs.push_back(ref_in(launch, operand.source));
    static_cast<Stream&>(launch.stream).dispatch(each, refs);
  }
}

std::unique_ptr<KernelStep> step_of(std::string_view name, Kernel kernel) {
  auto step = std::make_unique<KernelStep>();
  step->kernel = name;
  step->kernels.push_back(std::move(kernel));
  return step;
}

void read_input(Kernel& kernel, std::string name, const Binding& binding, size_t input,
                bool is_wide) {
  kernel.read(std::move(name), {Source::Kind::Input, input},
              element_count(binding.input_shape(input)), is_wide);
}

void write_output(Kernel& kernel, std::string name, const Binding& binding, size_t output,
                  bool is_wide) {
  kernel.write(std::move(name), {Source::Kind::Output, output},
               element_count(binding.output_shape(output)), is_wide);
}

void read_quads(Kernel& kernel, const std::string& name, const Binding& binding, size_t input,
                bool is_wide) {
  read_input(kernel, name, binding, input, is_wide);
  const std::string loads = is_wide ? "$0_if(i < count, at + i)"
                                    : repeat(4, "$0_if(i + #u < count, at + (i + #u) * step), ");
  kernel.add(fill(
      "fn $04(at: u32, i: u32, count: u32, step: u32) -> vec4f { return vec4f(" + loads + "); }\n",
      {name}));
}

void alias_value(Kernel& kernel, bool is_wide) {
  kernel.add(is_wide ? "alias Value = vec4f;\n" : "alias Value = f32;\n");
}

std::string componentwise(std::string_view formula, bool is_wide) {
  std::string text = "Value(";
  for (const std::string_view selector : {".x", ".y", ".z", ".w"}) {
    for (const char c : formula) c != '?' ? text += c : text += is_wide ? selector : "";
    if (!is_wide) break;
    text += ", ";
  }
  return text + ")";
}

void add_epilogue(Kernel& kernel, const Binding& binding, bool is_wide) {
  const ir::Node& node = binding.node;
  const bool is_fused = node.domain == ops::kFusedDomain;
  // MatMulNBits has no residual, and its bias comes last.
  const size_t bias = node.is("MatMulNBits", ops::kMicrosoftDomain) ? 5 : ops::kBiasInput;
  std::string value = "sum";
  std::string last;
  if (binding.rule.has(bias)) {
    read_input(kernel, "bias", binding, bias, is_wide);
    value += " + bias(column)";
  }
  if (is_fused && binding.rule.has(ops::kResidualInput)) {
    read_input(kernel, "residual", binding, ops::kResidualInput, is_wide);
    (node.attributes.flag(ops::kAddsLastMark) ? last : value) += " + residual(at)";
  }
  write_output(kernel, "y", binding, 0, is_wide);
  alias_value(kernel, is_wide);
  const Activation activation = is_fused ? ops::read_activation(node.attributes) : Activation();
  kernel.add(fill(
      R"(
fn activate(v: f32) -> f32 { return $0; }
fn emit(at: u32, column: u32, sum: Value) {
  let v = $1;
  store_y(at, $2$3);
}
)",
      {activated(kernel, activation, "v"), value, componentwise("activate(v?)", is_wide), last}));
}

void set_window(Kernel& kernel, const gpu::Window& window) {
  kernel.set("channels", window.channels);
  for (int axis = 0; axis < 2; ++axis) {
    const std::string side = axis == 0 ? "height" : "width";
    const std::string letter = axis == 0 ? "y" : "x";
    kernel.set(side, window.input[axis]);
    kernel.set("out_" + side, window.output[axis]);
    kernel.set("stride_" + letter, window.strides[axis]);
    kernel.set("dilation_" + letter, window.dilations[axis]);
    kernel.set("pad_" + letter, window.pads_begin[axis]);
  }
}

}  // namespace ferrule::webgpu
