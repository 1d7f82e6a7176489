// Attention in tiles with an online softmax, after FlashAttention (Dao et al., 2022), so that the
// scores never leave the workgroup.
//
// A workgroup takes 16 or 32 queries and goes through the keys 32 at a time. Its threads form 16
// rows of 8. Each holds four scores for each of its queries, and four columns out of every 32 of
// their results.
#include <bit>

#include "backends/webgpu/steps/steps.h"
#include "ops/fused/fused.h"

namespace ferrule::webgpu {
namespace {

// `#` numbers a thread's queries, and `?` the parts of 32 columns of its results.

// A row of a tile has one spare vector, so that eight rows lie in different banks. A hidden key's
// weight is minus zero, which tells it from a visible key whose weight is zero. One product serves
// with and without hidden outliers, so that they change no rounding.
constexpr std::string_view kAttentionDeclarations = R"(
const HIDDEN = 0x80000000u;
var<workgroup> queries: array<vec4f, 32 * 9>;
var<workgroup> keys: array<vec4f, 32 * 9>;
var<workgroup> weights: array<vec4u, 32 * 9>;
var<workgroup> maxima: array<f32, 32 * 9>;
var<workgroup> sums: array<f32, 32 * 9>;
var<workgroup> has_outliers: atomic<u32>;

fn power_above(x: f32) -> f32 {
  let bits = clamp(bitcast<u32>(x), bitcast<u32>(1f), bitcast<u32>(0x1p32f));
  return bitcast<f32>((bits + 0x7fffffu) & 0x7f800000u);
}
fn inverse_of_power(x: f32) -> f32 { return bitcast<f32>(0x7f000000u - bitcast<u32>(x)); }

fn weigh(bits: vec4u, values: mat4x4f, is_careful: bool) -> vec4f {
  var seen = values;
  if (is_careful) {
$0  }
  return seen * bitcast<vec4f>(bits);
}
)";

constexpr std::string_view kAttentionScores = R"(
    for (var d = 0u; d < p.depth; d += 32u) {
$0
$1
      workgroupBarrier();
      for (var t = 0u; t < min(8u, (p.depth - d + 3u) / 4u); t++) {
        let four = four_keys(tx, t);
$2      }
      workgroupBarrier();
    }
)";

constexpr std::string_view kAttentionMask = R"(
    var is_hidden# = vec4<bool>();
    for (var j = 0u; j < 4u; j++) {
      let key = first_key + tx + 8u * j;
      var score = scores#[j] * bitcast<f32>(p.scale);
      var hidden = key >= p.keys;
      if (!hidden) {$0}
      scores#[j] = select(score, -infinity(), hidden);
      is_hidden#[j] = hidden;
    }
    let half_top# = highest(highest(top#, scores#.x), scores#.y);
    maxima[(ty + #u * 16u) * 9u + tx] = highest(highest(half_top#, scores#.z), scores#.w);
)";

constexpr std::string_view kAttentionSoftmax = R"(
    let earlier# = top#;
    for (var t = 0u; t < 8u; t++) { top# = max(top#, maxima[(ty + #u * 16u) * 9u + t]); }
    var decay# = exponential(earlier# - top#);
    let shifted# = scores# - top#;
    let own# = vec4f(exponential(shifted#.x), exponential(shifted#.y),
                     exponential(shifted#.z), exponential(shifted#.w));
    sums[(ty + #u * 16u) * 9u + tx] = dot(own#, vec4f(1.0));
)";

// The weights are divided by the power of two at or above their total so far. That is exact, and
// keeps a sum of huge values from overflowing where their average would not.
constexpr std::string_view kAttentionWeights = R"(
    let earlier_bound# = power_above(total#);
    total# *= decay#;
    for (var t = 0u; t < 8u; t++) { total# += sums[(ty + #u * 16u) * 9u + t]; }
    let shrink# = inverse_of_power(power_above(total#));
    decay# *= earlier_bound# * shrink#;
    weights[(ty + #u * 16u) * 9u + tx] =
        select(bitcast<vec4u>(own# * shrink#), vec4u(HIDDEN), is_hidden#);
)";

constexpr std::string_view kAttentionValues = R"(
    for (var row = ty; row < 32u; row += 16u) {
      let key = first_key + row;
      let values = v4(v_start + key * p.v_row, first_column + ?u * 32u + 4u * tx,
                      select(0u, p.value_depth, key < p.keys), p.v_column);
      keys[row * 9u + tx] = values;
      let exponents = (bitcast<vec4u>(values) >> vec4u(23u)) & vec4u(255u);
      if (HIDES == 1u && any(exponents == vec4u(255u))) { atomicStore(&has_outliers, 1u); }
    }
    workgroupBarrier();
    let is_careful? = HIDES == 1u && atomicLoad(&has_outliers) != 0u;
$0    for (var t = 0u; t < 8u; t++) {
      let four = four_keys(t, tx);
$1    }
    workgroupBarrier();
)";

// A total that is 0 or NaN stands for a row of weights that are all NaN.
constexpr std::string_view kAttentionResult = R"(
  if (first_query + ty + #u * 16u < p.queries) {
    let is_sound = is_finite(total#) && total# > 0.0;
    let fallback = vec4f(select(not_a_number(), 0.0, $0 || !sees#));
    let divisor = total# * inverse_of_power(power_above(total#));
    let at = y_start + query# * p.y_row;
$1  }
)";

struct AttentionTile {
  /// For each thread.
  int queries;
  int parts;
};

/// What the mask and the fill do to `score` and `hidden`.
std::string masking_code(Kernel& kernel, const Binding& binding) {
  std::string text;
  if (binding.rule.has(ops::kFillInput)) {
    read_input(kernel, "filler", binding, ops::kFillInput);
    text += R"(
        let other = filler(filler_start + query# * p.filler_row + key * p.filler_column);
        if (bitcast<u32>(other) != 0x7f800000u) { score = other; })";
  }
  if (binding.rule.has(ops::kMaskInput)) {
    read_input(kernel, "mask", binding, ops::kMaskInput);
    text += R"(
        let added = mask(mask_start + query# * p.mask_row + key * p.mask_column);
        hidden = HIDES == 1u && bitcast<u32>(added) == 0xff800000u;
        score += added;)";
  }
  return text;
}

std::string key_loop_code(const AttentionTile& shape, const std::string& masking) {
  const auto for_queries = [&](std::string_view text) { return repeat(shape.queries, text); };
  std::string text =
      for_queries("    var scores# = vec4f();\n") +
      fill(kAttentionScores,
           {for_queries("queries[(ty + #u * 16u) * 9u + tx] = "
                        "q4(q_start + query# * p.q_row, d + 4u * tx, p.depth, p.q_column) * "
                        "bitcast<f32>(p.query_scale);\n"),
            repeat(2,
                   "keys[(ty + #u * 16u) * 9u + tx] = k4(k_start + min(first_key + ty + #u * 16u, "
                   "p.keys - 1u) * p.k_row, d + 4u * tx, p.depth, p.k_column);\n"),
            for_queries("scores# += queries[(ty + #u * 16u) * 9u + t] * four;\n")}) +
      for_queries(fill(kAttentionMask, {masking})) + "    workgroupBarrier();\n" +
      for_queries(kAttentionSoftmax) + "    workgroupBarrier();\n" + for_queries(kAttentionWeights);
  return text +
         repeat(shape.parts,
                fill(kAttentionValues, {for_queries("result#_? *= decay#;\n"), for_queries(R"(
      let bits# = weights[(ty + #u * 16u) * 9u + t];
      result#_? += weigh(bits#, four, is_careful?);
      if (?u == 0u) { sees# |= any(bits# != vec4u(HIDDEN)); }
)")}),
                '?');
}

}  // namespace

StepPtr bind_attention(const Binding& binding) {
  std::optional<gpu::AttentionShape> found = gpu::attention_shape(binding);
  if (!found) return nullptr;
  auto& [operands, walk] = *found;
  // The keys are columns, but are read as rows, like the queries and the values.
  for (Shape* sizes : {&operands[1].shape, &operands[1].strides}) {
    std::swap(sizes->back(), (*sizes)[sizes->size() - 2]);
  }
  const Shape& result = operands[3].shape;

  Kernel kernel;
  std::string starts = kernel.unravel(walk.axes);
  constexpr const char* kNames[] = {"q", "k", "v", "y", "mask", "filler"};
  bool is_result_wide = false;
  for (size_t which = 0; which < operands.size(); ++which) {
    const ops::Matrices& m = operands[which];
    const std::string name = kNames[which];
    gpu::View view = walk.views[which];
    view.start = static_cast<int32_t>(m.start);
    starts += fill("let $0_start = $1;\n", {name, kernel.offset(walk.axes, view)});
    kernel.set(name + "_row", m.row_step());
    kernel.set(name + "_column", m.strides.back());
    int64_t offsets = m.start | m.row_step() | m.columns();
    for (const int32_t step : view.steps) offsets |= step;
    const bool wide = m.has_dense_rows() && offsets % 4 == 0;
    if (which < 3) read_quads(kernel, name, binding, which, wide);
    if (which == 3) write_output(kernel, name, binding, 0, is_result_wide = wide);
  }
  const ir::Attributes& attributes = binding.node.attributes;
  const int64_t queries = operands[0].rows();
  // Results of more than 128 columns would not fit in registers, so workgroups share them out.
  const AttentionTile shape{queries > 16 ? 2 : 1,
                            static_cast<int>(std::min<int64_t>(ceil_div(result.back(), 32), 4))};
  const int64_t blocks = ceil_div(queries, int64_t{16} * shape.queries);
  const int64_t spans = ceil_div(result.back(), int64_t{32} * shape.parts);
  kernel.define("HIDES", attributes.flag("hides") && binding.rule.has(ops::kMaskInput) ? 1 : 0);
  kernel.define("QUERIES", int64_t{16} * shape.queries);
  kernel.define("COLUMNS", int64_t{32} * shape.parts);
  kernel.set("queries", queries);
  kernel.set("keys", operands[1].rows());
  kernel.set("depth", operands[0].columns());
  kernel.set("value_depth", result.back());
  kernel.loops(ceil_div(operands[1].rows(), 32) *
               (10 * ceil_div(operands[0].columns(), 32) + int64_t{24} * shape.queries +
                int64_t{14} * shape.parts));
  kernel.set("blocks", blocks);
  kernel.set("spans", spans);
  const ops::AttentionScale scale(attributes);
  kernel.set("query_scale", std::bit_cast<uint32_t>(scale.of_queries));
  kernel.set("scale", std::bit_cast<uint32_t>(scale.of_scores));
  kernel.add(fill(kAttentionDeclarations,
                  {repeat(4, "    if (bits[#] == HIDDEN) { seen[#] = vec4f(); }\n")}));
  const std::string store = is_result_wide
                                ? "if (column < p.value_depth) { store_y(at + column, values); }"
                                : repeat(4,
                                         "if (column + #u < p.value_depth) { store_y(at + (column "
                                         "+ #u) * p.y_column, values[#]); }\n");
  const std::string results =
      fill(kAttentionResult, {attributes.flag("zero_nan") ? "true" : "false",
                              repeat(shape.parts,
                                     "store_four(at, first_column + ?u * 32u + 4u * tx, "
                                     "select(fallback, result#_? / divisor, is_sound));\n",
                                     '?')});
  kernel.add(
      fill(R"(
fn store_four(at: u32, column: u32, values: vec4f) { $0 }
fn highest(top: f32, x: f32) -> f32 { return select(top, x, x > top && !is_nan(x)); }
fn four_keys(row: u32, column: u32) -> mat4x4f { return mat4x4f($1); }
fn run(group: u32, thread: u32) {
  let tx = thread % 8u;
  let ty = thread / 8u;
  let first_column = group % p.spans * COLUMNS;
  let first_query = group / p.spans % p.blocks * QUERIES;
  let i = group / p.spans / p.blocks;
$2$3
  // Not every driver clears a workgroup's memory.
  if (thread == 0u) { atomicStore(&has_outliers, 0u); }
  for (var first_key = 0u; first_key < p.keys; first_key += 32u) {
$4  }
$5}
)",
           {store, repeat(4, "keys[(row + #u * 8u) * 9u + column], "), starts,
            repeat(shape.queries,
                   "let query# = min(first_query + ty + #u * 16u, p.queries - 1u);\n"
                   "var top# = lowest();\nvar total# = 0.0;\nvar sees# = false;\n" +
                       repeat(shape.parts, "var result#_? = vec4f();\n", '?')),
            key_loop_code(shape, masking_code(kernel, binding)), repeat(shape.queries, results)}));
  kernel.for_groups(walk.axes.count * blocks * spans, 128);
  return step_of("attention", std::move(kernel));
}

}  // namespace ferrule::webgpu
