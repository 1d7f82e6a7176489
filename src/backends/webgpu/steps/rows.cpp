// Softmax, norms, reductions and ArgMax. A team of threads takes each line along an axis, and
// combines its partial results through workgroup memory.
#include <algorithm>
#include <bit>

#include "backends/webgpu/functions.h"
#include "backends/webgpu/steps/steps.h"

namespace ferrule::webgpu {
namespace {

/// Runs `body` in each thread of each team. The kernel must define the type `Total`, and
/// `fn combine(a: Total, b: Total) -> Total`. Every thread of the workgroup must call
/// `across_team(thread, total)`, which gives each the team's result.
///
/// In `body`, `for (var j = lane; j < count; j += p.lanes)` visits the thread's elements, which are
/// at `start + j * p.inner`. The axis is cut into `parts`, each of which is a line of its own.
void for_lines(Kernel& kernel, const gpu::Span& span, std::string_view body, int64_t parts = 1) {
  constexpr uint32_t kThreads = Kernel::kMostThreads;
  const int64_t lines = int64_t{span.outer} * parts * span.inner;
  const auto length = static_cast<uint32_t>(ceil_div(span.count, parts));
  // Neighbouring threads read neighbouring elements: along a line if it is contiguous, and else
  // across lines, of which a workgroup then takes enough for whole memory transactions.
  uint32_t lanes = std::min(std::bit_ceil(length / 4), kThreads);
  if (span.inner > 1) {
    constexpr int64_t kManyLines = 1 << 14;
    const uint32_t side_by_side =
        lines >= kManyLines ? 64 : std::min(std::bit_ceil(span.inner), 16U);
    lanes = std::min(lanes, kThreads / side_by_side);
  }
  const uint32_t teams = kThreads / lanes;
  kernel.loops(3 * ceil_div(length, lanes));  // No body has more than three passes.
  kernel.set("lanes", lanes);
  kernel.set("spacing", span.inner == 1 ? 1 : teams);
  kernel.set("lines", lines);
  kernel.set("count", span.count);
  kernel.set("inner", span.inner);
  kernel.set("parts", parts);
  kernel.set("part", length);
  kernel.add(fill(R"(
var<workgroup> totals: array<Total, THREADS>;
fn across_team(thread: u32, own: Total) -> Total {
  let lane = thread / p.spacing % p.lanes;
  totals[thread] = own;
  workgroupBarrier();
  for (var half = p.lanes / 2u; half > 0u; half /= 2u) {
    if (lane < half) {
      totals[thread] = combine(totals[thread], totals[thread + half * p.spacing]);
    }
    workgroupBarrier();
  }
  let total = totals[thread - lane * p.spacing];
  workgroupBarrier();
  return total;
}
fn run(group: u32, thread: u32) {
  let lane = thread / p.spacing % p.lanes;
  let team = select(thread % p.spacing, thread / p.lanes, p.inner == 1u);
  let line = group * (THREADS / p.lanes) + team;
  let first = min(line / p.inner % p.parts * p.part, p.count);
  let count = select(0u, min(p.part, p.count - first), line < p.lines);
  let start = (line / p.inner / p.parts * p.count + first) * p.inner + line % p.inner;
  let is_leader = lane == 0u && line < p.lines;
$0
}
)",
                  {body}));
  kernel.for_groups(ceil_div(lines, teams));
}

/// Statements that add `term` to `total` for each of the thread's elements. They add in blocks,
/// since the error of one long sum grows with its length.
std::string sum_code(std::string_view total, std::string_view term) {
  return fill(R"(
  for (var block = lane; block < count; block += 128u * p.lanes) {
    let before = $0;
    $0 = Sum();
    for (var j = block; j < min(count, block + 128u * p.lanes); j += p.lanes) { $0 += $1; }
    $0 += before;
  })",
              {total, term});
}

Kernel reading_x_into_y(const Binding& binding) {
  Kernel kernel;
  read_input(kernel, "x", binding, 0);
  write_output(kernel, "y", binding, 0);
  return kernel;
}

/// Reduces each part of each line, and divides the result by `divisor`.
Kernel reduction_kernel(Source from, Source to, const gpu::Span& span, int64_t parts, BinaryOp op,
                        uint32_t divisor) {
  const int64_t lines = int64_t{span.outer} * span.inner;
  Kernel kernel;
  kernel.read("x", from, lines * span.count);
  kernel.write("y", to, lines * parts);
  kernel.add(fill("alias Total = f32;\nfn combine(a: f32, b: f32) -> f32 { return $0; }\n",
                  {combined(op, "a", "b")}));
  for_lines(kernel, span,
            fill(R"(
  var own = $0;
  for (var j = lane; j < count; j += p.lanes) { own = combine(own, x(start + j * p.inner)); }
  let total = across_team(thread, own);
  if (is_leader) { store_y(line, select(quotient(total, f32($1)), total, $1 == 1u)); })",
                 {op == BinaryOp::Add   ? "0.0"
                  : op == BinaryOp::Min ? "infinity()"
                                        : "-infinity()",
                  kernel.whole(divisor)}),
            parts);
  return kernel;
}

}  // namespace

StepPtr bind_softmax(const Binding& binding) {
  if (!is_device_float(binding.rule.type(0))) return nullptr;
  Kernel kernel = reading_x_into_y(binding);
  // A total is a maximum, and the sum of the exponentials of the differences from it, less 1.
  // Leaving out the maximum's own term keeps the logarithm of a sum near 1 accurate. NaN spreads
  // through it.
  kernel.add(R"(
alias Total = vec2f;
alias Sum = f32;
fn combine(a: vec2f, b: vec2f) -> vec2f {
  let high = select(a, b, b.x > a.x);
  let low = select(b, a, b.x > a.x);
  return vec2f(high.x, high.y + (low.y + 1.0) * exponential(low.x - high.x));
}
)");
  for_lines(
      kernel, gpu::softmax_span(binding),
      fill(R"(
  var own = vec2f(lowest(), -1.0);
  var best = count;
  for (var j = lane; j < count; j += p.lanes) {
    let v = x(start + j * p.inner);
    if (v > own.x && !is_nan(v)) {
      own = vec2f(v, select(not_a_number(), 0.0, is_finite(v)));
      best = j;
    }
  }
$1
  let total = across_team(thread, own);
  let sum = select(total.y + 1.0, not_a_number(), total.y == -1.0);
  let log_of_sum = keep_nan(sum, select(logarithm(sum), log_one_plus(total.y), total.y < 1.0));
  for (var j = lane; j < count; j += p.lanes) {
    let v = x(start + j * p.inner) - total.x;
    store_y(start + j * p.inner, $0);
  })",
           {binding.node.is("LogSoftmax") ? "v - log_of_sum" : "quotient(exponential(v), sum)",
            sum_code("own.y",
                     "select(exponential(x(start + j * p.inner) - own.x), 0.0, j == best)")}));
  return step_of("softmax", std::move(kernel));
}

StepPtr bind_norm(const Binding& binding) {
  const std::optional<gpu::NormShape> shape = gpu::norm_shape(binding);
  if (!shape || !is_device_float(binding.rule.type(0))) return nullptr;
  Kernel kernel = reading_x_into_y(binding);
  read_input(kernel, "scale", binding, 1);
  if (binding.rule.has(2)) read_input(kernel, "bias", binding, 2);
  kernel.set("groups", shape->groups);
  kernel.set("spread", shape->spread);
  kernel.define("CENTRES", shape->centres ? 1 : 0);
  kernel.add(R"(
alias Total = vec2f;
alias Sum = vec2f;
fn combine(a: vec2f, b: vec2f) -> vec2f { return a + b; }
fn and_square(v: f32) -> vec2f { return vec2f(v, v * v); }
)");
  // The second pass also sums the differences from the first one's mean, which corrects that mean's
  // rounding (Chan, Golub and LeVeque, 1983).
  for_lines(kernel, {shape->rows, shape->count, 1},
            fill(R"(
  var rough = 0.0;
  if (CENTRES == 1u) {
    var sum = vec2f();$2
    rough = across_team(thread, sum).x / f32(p.count);
  }
  var own = vec2f();$3
  let means = across_team(thread, own) / f32(p.count);
  let correction = select(0.0, means.x, CENTRES == 1u);
  let factor = 1.0 / sqrt(larger(means.y - correction * correction, 0.0) + $0);
  for (var j = lane; j < count; j += p.lanes) {
    let at = (line % p.groups * p.count + j) / p.spread;
    store_y(start + j, ((x(start + j) - rough) - correction) * factor * scale(at)$1);
  })",
                 {kernel.real(shape->epsilon), binding.rule.has(2) ? " + bias(at)" : "",
                  sum_code("sum", "vec2f(x(start + j), 0.0)"),
                  sum_code("own", "and_square(x(start + j) - rough)")}));
  return step_of("normalize", std::move(kernel));
}

StepPtr bind_reduction(const Binding& binding) {
  const std::optional<gpu::ReductionShape> shape = gpu::reduction_shape(binding);
  if (!shape) return nullptr;
  const auto [span, op, scale] = *shape;
  const uint32_t divisor = scale == 1 ? 1 : span.count;
  constexpr Source kInput{Source::Kind::Input};
  constexpr Source kOutput{Source::Kind::Output};
  constexpr Source kScratch{Source::Kind::Scratch};
  // A long axis takes two dispatches, so that many workgroups can share it.
  const uint32_t part = span.inner == 1 ? 16384 : 1024;
  if (span.count <= 4 * part) {
    return step_of("reduce", reduction_kernel(kInput, kOutput, span, 1, op, divisor));
  }
  const auto parts = static_cast<uint32_t>(ceil_div(span.count, part));
  auto step = step_of("reduce", reduction_kernel(kInput, kScratch, span, parts, op, 1));
  step->kernels.push_back(
      reduction_kernel(kScratch, kOutput, {span.outer, parts, span.inner}, 1, op, divisor));
  step->scratch_bytes = uint64_t{sizeof(float)} * span.outer * parts * span.inner;
  return step;
}

StepPtr bind_arg_extreme(const Binding& binding) {
  const ir::Attributes& attributes = binding.node.attributes;
  Kernel kernel = reading_x_into_y(binding);
  // A total is an int64 that is larger for a better value, with NaN the best, and then a rank that
  // is larger for a preferred index. No element has the rank 0.
  kernel.add(R"(
alias Total = vec3u;
fn combine(a: vec3u, b: vec3u) -> vec3u {
  return select(a, b, less_64(a.xy, b.xy) || (all(a.xy == b.xy) && a.z < b.z));
}
)");
  const std::string_view flip = binding.node.is("ArgMax") ? "" : "~";
  const std::string key =
      fill(is_device_float(binding.rule.type(0))
               ? "select($0float_order(v), vec2u(0xffffffffu, 0x7fffffffu), is_nan(v))"
               : "$0v",
           {flip});
  const bool prefers_last = attributes.flag("select_last_index");
  for_lines(kernel, gpu::span_along(binding.input_shape(0), attributes.integer("axis", 0)),
            fill(R"(
  var own = vec3u(0u, 0x80000000u, 0u);
  for (var j = lane; j < count; j += p.lanes) {
    let v = x(start + j * p.inner);
    own = combine(own, vec3u($0, $1));
  }
  let rank = across_team(thread, own).z;
  if (is_leader) { store_y(line, vec2u($2, 0u)); })",
                 {key, prefers_last ? "j + 1u" : "~j", prefers_last ? "rank - 1u" : "~rank"}));
  return step_of("argmax", std::move(kernel));
}

}  // namespace ferrule::webgpu
