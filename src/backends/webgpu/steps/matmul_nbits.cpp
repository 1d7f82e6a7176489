// MatMulNBits, whose weights stay packed on the device and are expanded as they are loaded.
#include "backends/webgpu/steps/gemm.h"

namespace ferrule::webgpu {
namespace {

constexpr size_t kScalesInput = 2;
constexpr size_t kZerosInput = 3;
constexpr size_t kGroupsInput = 4;

/// Defines `fn expand(n: u32, k: u32) -> vec4f`: four weights of a column, or zeros from the depth
/// on.
void read_blocked_weights(Kernel& kernel, const Binding& binding, int64_t block, int64_t bits) {
  const int64_t blocks = ceil_div(binding.input_shape(0).back(), block);
  kernel.define("BITS", bits);
  kernel.define("BLOCK", block);
  kernel.set("blocks", blocks);
  read_input(kernel, "b", binding, 1);
  read_input(kernel, "scales", binding, kScalesInput);
  std::string zero = "f32(1u << (BITS - 1u))";
  if (binding.rule.has(kZerosInput)) {
    read_input(kernel, "zeros", binding, kZerosInput);
    zero = is_device_float(binding.rule.type(kZerosInput))
               ? "zeros(n * p.blocks + block)"
               : fill("f32((zeros(n * $0 + block * BITS / 8u).x >> (block * BITS % 8u)) & MASK)",
                      {kernel.whole(ceil_div(blocks * bits, 8))});
  }
  // The last block may be padded with anything, which must not count even if its scale is infinite.
  kernel.add(fill(R"(
const MASK = (1u << BITS) - 1u;
const PER_WORD = 32u / BITS;
fn expand(n: u32, first: u32) -> vec4f {
  let k = select(0u, first, first < p.depth);
  let block = k / BLOCK;
  let word = b_word(n * p.blocks * (BLOCK / PER_WORD) + k / PER_WORD) >> (k % PER_WORD * BITS);
  let values = vec4f((vec4u(word) >> (vec4u(0u, 1u, 2u, 3u) * BITS)) & vec4u(MASK));
  let weights = (values - $0) * scales(n * p.blocks + block);
  return select(vec4f(), weights, vec4u(0u, 1u, 2u, 3u) + first < vec4u(p.depth));
}
)",
                  {zero}));
}

/// A team of threads takes one element of the result, and reads its weights a word each.
StepPtr one_row_step(Kernel kernel, const Binding& binding, int64_t depth, int64_t columns) {
  constexpr int kLanes = 16;
  constexpr int kTeams = 8;
  const int64_t count = element_count(binding.output_shape());
  add_epilogue(kernel, binding, /*is_wide=*/false);
  kernel.loops(depth / kLanes);
  kernel.define("LANES", kLanes);
  kernel.set("depth", depth);
  kernel.set("columns", columns);
  kernel.set("count", count);
  kernel.add(R"(
var<workgroup> sums: array<f32, THREADS>;
fn run(group: u32, thread: u32) {
  let at = group * (THREADS / LANES) + thread / LANES;
  let lane = thread % LANES;
  let n = at % p.columns;
  let row = at / p.columns * p.depth;
  let depth = select(0u, p.depth, at < p.count);
  var sum = vec4f();
  for (var first = lane * PER_WORD; first < depth; first += LANES * PER_WORD) {
    for (var i = 0u; i < PER_WORD; i += 4u) {
      sum = fma(a4(row, first + i, depth, 1u), expand(n, first + i), sum);
    }
  }
  sums[thread] = (sum.x + sum.y) + (sum.z + sum.w);
  for (var half = LANES / 2u; half > 0u; half /= 2u) {
    workgroupBarrier();
    if (lane < half) { sums[thread] += sums[thread + half]; }
  }
  if (lane == 0u && at < p.count) { emit(at, n, sums[thread]); }
}
)");
  kernel.for_groups(ceil_div(count, kTeams), kTeams * kLanes);
  return step_of("nbits gemv", std::move(kernel));
}

}  // namespace

StepPtr bind_matmul_nbits(const Binding& binding) {
  const ops::Inference& rule = binding.rule;
  const int64_t bits = binding.node.attributes.integer("bits", 4);
  const int64_t block = binding.node.attributes.integer("block_size");
  const bool has_odd_zeros = rule.has(kZerosInput) && rule.type(kZerosInput) != DataType::UInt8 &&
                             !is_device_float(rule.type(kZerosInput));
  if (rule.has(kGroupsInput) || block * bits % 32 != 0 || has_odd_zeros) return nullptr;
  const int64_t depth = binding.input_shape(0).back();
  const int64_t columns = binding.output_shape().back();
  Gemm gemm{.batches = 1,
            .rows = element_count(binding.output_shape()) / columns,
            .depth = depth,
            .columns = columns,
            .loads_blocks = true};
  Kernel& kernel = gemm.loads;
  read_quads(kernel, "a", binding, 0, depth % 4 == 0);
  read_blocked_weights(kernel, binding, block, bits);
  constexpr int64_t kMostSingleRows = 4;
  if (gemm.rows <= kMostSingleRows) return one_row_step(std::move(kernel), binding, depth, columns);

  kernel.add(fill(R"(
fn row_of(batch: u32, m: u32) -> u32 { return m * p.depth; }
fn load_a(row: u32, k: u32) -> vec4f { return a4(row, k, p.depth, 1u); }
fn b_start(batch: u32) -> u32 { return 0u; }
fn load_b(start: u32, k: u32, n: u32) -> mat4x4f {
  return transpose(mat4x4f($0));
}
)",
                  {repeat(4, "expand(min(n + #u, p.columns - 1u), k), ")}));
  auto step = std::make_unique<GemmStep>(binding, std::move(gemm));
  step->kernel = "nbits gemm";
  return step;
}

}  // namespace ferrule::webgpu
