#include "backends/webgpu/kernel.h"

#include <algorithm>
#include <bit>

#include "backends/webgpu/accessors.h"
#include "backends/webgpu/driver.h"
#include "backends/webgpu/functions.h"
#include "base/check.h"
#include "base/shapes.h"

namespace ferrule::webgpu {

void Kernel::read(std::string name, Source source, int64_t count, bool is_wide) {
  operands_.push_back({std::move(name), source, count, false, is_wide});
}

void Kernel::write(std::string name, Source source, int64_t count, bool is_wide) {
  operands_.push_back({std::move(name), source, count, true, is_wide});
}

void Kernel::report_faults(const void* node) {
  const uint64_t address = reinterpret_cast<uintptr_t>(node);
  write("fault", {Source::Kind::Fault}, 1);
  // The words are those of Stream::FaultRecord. The first thread to set the flag writes the rest.
  add(fill(R"(
fn report(index: vec2u, size: u32) {
  if (atomicExchange(&fault_0[0], 1u) != 0u) { return; }
  let words = array(size, index.x, index.y, $0, $1);
$2}
)",
           {whole(static_cast<uint32_t>(address)), whole(static_cast<int64_t>(address >> 32)),
            repeat(5, "atomicStore(&fault_0[# + 1], words[#]);\n")}));
}

void Kernel::set(std::string_view name, int64_t value) {
  members_ += fill("$0: u32, ", {name});
  uniforms_.push_back(static_cast<uint32_t>(value));
}

std::string Kernel::whole(int64_t value) {
  const std::string name = "v" + std::to_string(uniforms_.size());
  set(name, value);
  return "p." + name;
}

std::string Kernel::real(float value) {
  return fill("bitcast<f32>($0)", {whole(std::bit_cast<uint32_t>(value))});
}

void Kernel::define(std::string_view name, int64_t value) {
  add(fill("const $0 = $1u;\n", {name, std::to_string(value)}));
}

std::string Kernel::unravel(const gpu::Axes& axes) {
  std::string text = "var rest = i;\n";
  for (int axis = axes.rank - 1; axis > 0; --axis) {
    text +=
        fill("let i$0 = rest % $1; rest /= $1;\n", {std::to_string(axis), whole(axes.sizes[axis])});
  }
  return text + "let i0 = rest;\n";
}

std::string Kernel::offset(const gpu::Axes& axes, const gpu::View& view) {
  std::string text = whole(view.start);
  for (int axis = 0; axis < axes.rank; ++axis) {
    text += fill(" + i$0 * $1", {std::to_string(axis), whole(view.steps[axis])});
  }
  return text;
}

void Kernel::for_groups(int64_t groups, int threads) {
  constexpr int64_t kMostGroupsPerAxis = 65535;
  grid_[1] = ceil_div(groups, kMostGroupsPerAxis);
  grid_[0] = ceil_div(groups, grid_[1]);
  define("THREADS", threads);
  add(fill(R"(
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = id.y * $0 + id.x;
  if (group < $1) { run(group, thread); }
}
)",
           {whole(grid_[0]), whole(groups)}));
}

void Kernel::for_each(int64_t count, int step, std::string_view statements) {
  // Small enough that a small tensor still spreads over many cores.
  constexpr int kThreads = 128;
  add(fill(R"(
fn run(group: u32, thread: u32) {
  let i = (group * THREADS + thread) * $0u;
  if (i >= $1) { return; }
$2
}
)",
           {std::to_string(step), whole(count), statements}));
  for_groups(ceil_div(count, int64_t{kThreads} * step), kThreads);
}

Kernel::Shader Kernel::shader(std::span<const BoundOperand> bound, const Target& target) const {
  Shader shader{.layout = {kUniform}, .uniforms = uniforms_};
  std::string members = members_;
  std::string text;
  for (size_t i = 0; i < operands_.size(); ++i) {
    const Operand& operand = operands_[i];
    text += accessors(operand, bound[i], target, shader.layout.size());
    shader.layout.append(bound[i].chunks, operand.is_written ? kWritable : kReadOnly);
    if (bound[i].start == 0) continue;
    members += operand.name + "_start: u32, ";
    shader.uniforms.push_back(bound[i].start);
  }
  shader.uniforms.resize(round_up(std::ssize(shader.uniforms), 4));
  shader.wgsl =
      fill("$0struct Uniforms { $1}\n@group(0) @binding(0) var<uniform> p: Uniforms;\n$2",
           {text.find("<f16>") == std::string::npos ? "" : "enable f16;\n", members, text});
  shader.wgsl += body_;
  add_library_functions(shader.wgsl);
  return shader;
}

std::string fill(std::string_view text, std::initializer_list<std::string_view> parts) {
  std::string result;
  for (size_t at; (at = text.find('$')) != std::string_view::npos; text.remove_prefix(at + 2)) {
    result.append(text.substr(0, at)).append(parts.begin()[text[at + 1] - '0']);
  }
  return result.append(text);
}

std::string repeat(int64_t count, std::string_view text, char mark) {
  std::string result;
  for (int64_t i = 0; i < count; ++i) {
    const std::string number = std::to_string(i);
    for (const char c : text) c == mark ? result += number : result += c;
  }
  return result;
}

int64_t reach(const gpu::Axes& axes, const gpu::View& view) {
  int64_t last = view.start;
  for (int axis = 0; axis < axes.rank; ++axis) {
    last += int64_t{std::max(view.steps[axis], 0)} * (axes.sizes[axis] - 1);
  }
  return last + 1;
}

bool is_wide(const gpu::Axes& axes, const gpu::View& view) {
  const int last = axes.rank - 1;
  return axes.sizes[last] % 4 == 0 && view.steps[last] == 1 && view.start % 4 == 0 &&
         std::all_of(view.steps, view.steps + last, [](int32_t step) { return step % 4 == 0; });
}

}  // namespace ferrule::webgpu
