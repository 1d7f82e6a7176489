// A workgroup computes a tile of the result. It stages slices of A and B in workgroup memory, and
// each thread keeps a block of sums in registers (Volkov and Demmel, 2008). The next slices are
// fetched into registers while the current ones are multiplied.
#include "backends/webgpu/steps/gemm.h"

#include <algorithm>
#include <cmath>

namespace ferrule::webgpu {
namespace {

struct Tile {
  /// The threads along each side of the tile. With no threads down, the tile is one row.
  int across;
  int down;
  /// Each thread's block, in rows and in vectors of four columns.
  int rows;
  int vectors;
  /// So many sets of threads share out the depth, which keeps a GPU busy on a small result.
  int slices;
  /// The depth that is staged at a time. Both slices fit in the default 16 KiB.
  int depth;
  /// The estimated share of the best tile's speed. With 0, only tuning may choose the tile.
  double efficiency;

  int threads() const { return across * std::max(down, 1) * slices; }
  int height() const { return std::max(down * rows, 1); }
  int width() const { return across * vectors * 4; }
};

// An engine file's cache holds positions in this list.
constexpr Tile kTiles[] = {
    {16, 16, 8, 1, 1, 16, 1},     // 128 x 64
    {16, 16, 4, 1, 1, 16, 0.85},  // 64 x 64
    {8, 16, 8, 1, 1, 16, 0.8},    // 128 x 32
    {8, 16, 4, 1, 1, 16, 0.7},    // 64 x 32
    {4, 32, 4, 1, 1, 16, 0.6},    // 128 x 16
    {8, 8, 4, 1, 4, 64, 0.65},    // 32 x 32
    {4, 4, 4, 1, 16, 128, 0.4},   // 16 x 16
    {16, 16, 8, 2, 1, 16, 0},     // 128 x 128, which has too many registers for a phone's GPU
    {16, 0, 1, 1, 16, 64, 0.12},  // 1 x 64
    {4, 0, 1, 1, 64, 256, 0.1},   // 1 x 16
};

int64_t groups_of(const Gemm& gemm, const Tile& tile) {
  return gemm.batches * ceil_div(gemm.rows, tile.height()) * ceil_div(gemm.columns, tile.width());
}

/// WebGPU does not tell a GPU's size, so this assumes a middling one.
double estimated_time(const Gemm& gemm, const Tile& tile) {
  constexpr double kCores = 32;
  constexpr double kStartUp = 1 << 13;
  if (tile.efficiency == 0) return HUGE_VAL;
  const double work =
      static_cast<double>(round_up(gemm.depth, tile.depth)) * tile.height() * tile.width();
  return std::ceil(static_cast<double>(groups_of(gemm, tile)) / kCores) *
         (work / tile.efficiency + kStartUp);
}

constexpr std::string_view kTilePosition = R"(
  let across = (p.columns + WIDTH - 1u) / WIDTH;
  let down = (p.rows + HEIGHT - 1u) / HEIGHT;
  let batch = group / (across * down);
  let first_row = group / across % down * HEIGHT;
  let first_column = group % across * WIDTH;
  let start = b_start(batch);
  let tx = thread % ACROSS;
)";

/// Reads B once, with no staging, since nothing is reused.
std::string one_row_code(const Gemm& gemm) {
  return fill(R"(
var<workgroup> sums: array<vec4f, THREADS>;
fn run(group: u32, thread: u32) {$0
  let row = row_of(batch, first_row);
  let n = first_column + 4u * tx;
  var sum = vec4f();
  for (var k = thread / ACROSS * 4u; k < p.depth; k += DEPTH) {
    sum += $1 * load_a(row, k);
  }
  sums[thread] = sum;
  for (var half = THREADS / 2u; half >= ACROSS; half /= 2u) {
    workgroupBarrier();
    if (thread < half) { sums[thread] += sums[thread + half]; }
  }
  if (thread < ACROSS) { finish(batch, first_row, n, sums[thread]); }
}
)",
              {kTilePosition, gemm.loads_blocks
                                  ? "load_b(start, k, n)"
                                  : "mat4x4f(" + repeat(4, "load_b(start, k + #u, n), ") + ")"});
}

/// `text` for each vector of a thread's block, with its row in place of `#` and its column of `?`.
std::string for_block(const Tile& tile, std::string_view text) {
  return repeat(tile.rows, repeat(tile.vectors, text, '?'));
}

/// Adds the products of the staged slices to the sums. They are first added up on their own, which
/// about halves the rounding error of a network, except where that would take too many registers.
std::string multiply_code(const Tile& tile) {
  const bool is_blocked = tile.rows * tile.vectors <= 8;
  const std::string products = repeat(
      4, fill("$0#_? = fma(vec4f(a#[`]), b?_`, $0#_?);\n", {is_blocked ? "part" : "sum"}), '`');
  return fill(
      R"($0
    for (var i = 0u; i < QUADS / SLICES; i++) {
      let q = slice * (QUADS / SLICES) + i;
$1$2    }
$3)",
      {is_blocked ? for_block(tile, "var part#_? = vec4f();\n") : "",
       repeat(tile.vectors,
              repeat(4, "let b?_# = tile[B + (4u * q + #u) * VECTORS + tx + ?u * ACROSS];\n"), '?'),
       repeat(tile.rows, "let a# = tile[q * HEIGHT + ty + #u * DOWN];\n" +
                             repeat(tile.vectors, products, '?')),
       is_blocked ? for_block(tile, "sum#_? += part#_?;\n") : ""});
}

std::string store_sums_code(const Tile& tile) {
  if (tile.slices == 1) {
    return for_block(
        tile,
        "finish(batch, first_row + ty + #u * DOWN, first_column + 4u * (tx + ?u * ACROSS), "
        "sum#_?);\n");
  }
  return for_block(
             tile,
             "tile[(slice * HEIGHT + ty + #u * DOWN) * VECTORS + tx + ?u * ACROSS] = sum#_?;\n") +
         R"(
  workgroupBarrier();
  if (thread < HEIGHT * VECTORS) {
    var sum = tile[thread];
    for (var i = 1u; i < SLICES; i++) { sum += tile[i * HEIGHT * VECTORS + thread]; }
    finish(batch, first_row + thread / VECTORS, first_column + thread % VECTORS * 4u, sum);
  })";
}

/// A's slice lies as [k / 4][row] and B's after it as [k][n / 4], so that neighbouring threads read
/// the same vector or neighbouring ones.
std::string tiled_code(const Gemm& gemm, const Tile& tile) {
  const int quads = tile.depth / 4;
  const int a_loads = tile.height() * quads / tile.threads();
  const int b_units = (gemm.loads_blocks ? quads : tile.depth) * tile.width() / 4;
  const int64_t b_loads = ceil_div(b_units, tile.threads());
  const auto if_has_unit = [&](std::string_view text) {
    return repeat(b_loads, fill("if (thread + #u * THREADS < $0u) { $1 }\n",
                                {std::to_string(b_units), text}));
  };
  const std::string fetch =
      repeat(a_loads, "next_a# = load_a(row#, k + thread % QUADS * 4u);\n") +
      if_has_unit(
          "next_b# = load_b(start, k + (thread + #u * THREADS) / VECTORS * B_DEPTH, b_column);");
  const std::string stage =
      repeat(a_loads,
             "tile[thread % QUADS * HEIGHT + (thread + #u * THREADS) / QUADS] = next_a#;\n") +
      if_has_unit(gemm.loads_blocks
                      ? repeat(4,
                               "tile[B + ((thread + #u * THREADS) / VECTORS * 4u + ?u) * VECTORS + "
                               "thread % VECTORS] = next_b#[?];",
                               '?')
                      : "tile[B + thread + #u * THREADS] = next_b#;");
  const std::string declare =
      repeat(a_loads,
             "let row# = row_of(batch, min(first_row + (thread + #u * THREADS) / QUADS, p.rows - "
             "1u));\n"
             "var next_a#: vec4f;\n") +
      repeat(b_loads, gemm.loads_blocks ? "var next_b#: mat4x4f;\n" : "var next_b#: vec4f;\n") +
      for_block(tile, "var sum#_?: vec4f;\n");
  return fill(R"(
const QUADS = DEPTH / 4u;
const VECTORS = WIDTH / 4u;
const B = QUADS * HEIGHT;
var<workgroup> tile: array<vec4f, B + DEPTH * VECTORS>;
fn run(group: u32, thread: u32) {$0
  let ty = thread / ACROSS % DOWN;
  let slice = thread / (ACROSS * DOWN);
  let b_column = first_column + thread % VECTORS * 4u;
  var k = 0u;
$1$2
  while (k < p.depth) {
$3
    workgroupBarrier();
    k += DEPTH;
$2$4
    workgroupBarrier();
  }
$5
}
)",
              {kTilePosition, declare, fetch, stage, multiply_code(tile), store_sums_code(tile)});
}

}  // namespace

void load_packed_weights(Gemm& gemm, const Shape& shape, const Ints& strides, DataType type) {
  Shape padded = shape;
  padded.back() = round_up(gemm.columns, 4);
  const int64_t count = element_count(padded);
  if (count > INT32_MAX) {
    fail(ErrorKind::Limit, R"(its weights have over 2^31 elements. Use the device "cpu")");
  }
  // Small weights stay in a GPU's cache, so rounding them would cost accuracy and save no time.
  constexpr int64_t kMostCached = 1 << 16;
  if (count <= kMostCached) type = DataType::Float32;
  if (padded != shape || strides != strides_of(shape) || type != DataType::Float32) {
    // Without padding, the copy can be a tiled transpose.
    const gpu::Copy copy =
        padded == shape ? *gpu::strided_copy(shape, 0, strides, 0, strides_of(shape))
                        : gpu::padding_copy(shape, strides, filled(shape.size(), 0), padded, 0);
    gemm.weights = {fmt::format("{} at {}", shape, strides), type,
                    static_cast<size_t>(count) * element_size(type), copy};
  }
  Kernel& kernel = gemm.loads;
  kernel.read("b", {Source::Kind::Input, 1}, count, /*is_wide=*/true);
  kernel.set("b_row", padded.back());
  kernel.add(R"(
fn b_start(batch: u32) -> u32 { return batch * p.depth * p.b_row; }
fn load_b(start: u32, k: u32, n: u32) -> vec4f {
  return b_if((k < p.depth) & (n < p.columns), start + k * p.b_row + n);
}
)");
}

GemmStep::GemmStep(const Binding& binding, Gemm gemm)
    : gemm_(std::move(gemm)), window_(to_string(binding.input_shape(0))) {
  for (const runtime::Residence& each : binding.residences) input_types_.push_back(each.type);
  weights = gemm_.weights;
  Kernel& loads = gemm_.loads;
  loads.loops(gemm_.depth / 2);  // For any tile: fewer than 8 for each 16 of the depth.
  loads.set("rows", gemm_.rows);
  loads.set("depth", gemm_.depth);
  loads.set("columns", gemm_.columns);
  loads.set("y_row", gemm_.columns * (gemm_.has_groups ? gemm_.batches : 1));
  loads.set("y_batch", gemm_.columns * (gemm_.has_groups ? 1 : gemm_.rows));
  loads.set("group_columns", gemm_.has_groups ? gemm_.columns : 0);
  const bool wide = gemm_.columns % 4 == 0;
  add_epilogue(loads, binding, wide);
  loads.add(
      fill(R"(
fn finish(batch: u32, m: u32, n: u32, sum: vec4f) {
  if (m >= p.rows || n >= p.columns) { return; }
  let at = batch * p.y_batch + m * p.y_row + n;
  let column = batch * p.group_columns + n;
  $0
}
)",
           {wide ? "emit(at, column, sum);"
                 : "for (var i = 0u; i < min(p.columns - n, 4u); i++) { emit(at + i, column + "
                   "i, sum[i]); }"}));

  const ir::Attributes& attributes = binding.node.attributes;
  auto tile = static_cast<size_t>(attributes.integer(kTunedTile, -1));
  if (tile >= std::size(kTiles) || attributes.text(kTunedGemm, "") != key()) tile = tiles()[0];
  kernels.push_back(kernel_with(tile));
  kernel = kTiles[tile].down == 0 ? "gemv" : "gemm";
  is_tunable = true;
}

std::string GemmStep::key() const {
  return fmt::format("{} of {}, {}", Shape{gemm_.batches, gemm_.rows, gemm_.depth, gemm_.columns},
                     window_, weights ? weights->type : input_types_[1]);
}

std::vector<size_t> GemmStep::tiles() const {
  // A one-row tile reads all of B again for each row.
  constexpr int64_t kMostSingleRows = 4;
  std::vector<size_t> found;
  for (size_t i = 0; i < std::size(kTiles); ++i) {
    const bool suits = kTiles[i].down == 0 ? gemm_.rows <= kMostSingleRows : gemm_.rows > 1;
    if (!suits) continue;
    const auto is_slower = [&](size_t other) {
      return estimated_time(gemm_, kTiles[other]) > estimated_time(gemm_, kTiles[i]);
    };
    found.insert(std::ranges::find_if(found, is_slower), i);
  }
  return found;
}

Kernel GemmStep::kernel_with(size_t number) const {
  const Tile& tile = kTiles[number];
  Kernel result = gemm_.loads;
  result.define("ACROSS", tile.across);
  result.define("DOWN", tile.down);
  result.define("SLICES", tile.slices);
  result.define("HEIGHT", tile.height());
  result.define("WIDTH", tile.width());
  result.define("DEPTH", tile.depth);
  result.define("B_DEPTH", gemm_.loads_blocks ? 4 : 1);
  result.add(tile.down == 0 ? one_row_code(gemm_) : tiled_code(gemm_, tile));
  result.for_groups(groups_of(gemm_, tile), tile.threads());
  return result;
}

DataType GemmStep::type_of(const Operand& operand) const {
  if (operand.is_written) return float_type;
  return operand.source.index == 1 && weights ? weights->type : input_types_[operand.source.index];
}

}  // namespace ferrule::webgpu
