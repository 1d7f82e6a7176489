#include "backends/cpu/steps/nbits.h"

#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/packed.h"
#include "ops/fused/activation.h"
#include "ops/math/matmul.h"

namespace ferrule::cpu {
namespace {

int64_t real_number_bytes(NBitsNumbers type) {
  if (type == NBitsNumbers::None || type == NBitsNumbers::Quantized) return 0;
  return type == NBitsNumbers::Float32 ? 4 : 2;
}

class NBitsLinear final : public CpuOperator {
 public:
  explicit NBitsLinear(const ir::Node& node)
      : layout_(read_nbits_layout(node.attributes)),
        columns_(node.attributes.integer("columns")),
        activation_(ops::read_activation(node.attributes)) {
    require(columns_ > 0, "it must have columns");
  }

  void infer(ops::Inference& rule) const override {
    for (const size_t input : {size_t{0}, ops::kBiasInput, ops::kResidualInput}) {
      require(!rule.has(input) || rule.type(input) == DataType::Float32,
              "its inputs must be float32");
    }
    rule.set_type(0, DataType::Float32);
    const ir::Dims shape = ops::matmul_shape(rule.shape(0), {layout_.depth, columns_});
    rule.set_shape(0, shape);
    if (rule.has(ops::kBiasInput)) {
      unify(ir::product(rule.shape(ops::kBiasInput)), columns_, "the bias and the columns");
    }
    if (rule.has(ops::kResidualInput)) {
      require(!differs(rule.shape(ops::kResidualInput), shape),
              "a tensor of shape {} cannot be added to its result, {}",
              rule.shape(ops::kResidualInput), shape);
    }
  }

  double flops(ops::Inference& rule) const override {
    return (rule.has(kNBitsGateInput) ? 2 : 1) * ops::matmul_flops(rule, layout_.depth);
  }

  StepPtr bind(const Binding& binding, const Kernels& kernels) const override {
    const int64_t bytes =
        element_count(Shape{layout_.column_bytes, kernels.nbits->tile.padded(columns_)});
    check_packed_size(binding, bytes);
    if (binding.rule.has(kNBitsGateInput)) check_packed_size(binding, bytes, kNBitsGateInput);
    const int64_t rows = element_count(binding.output_shape()) / columns_;
    if (binding.node.attributes.flag("integer")) {
      require(fits_integer_nbits(layout_, kernels), "its weights do not fit this CPU's kernels");
      return bind_integer_nbits({layout_, rows, columns_, activation_, binding.threads}, kernels);
    }
    return rows <= kMostNBitsSingleRows ? bind_rows(rows, kernels)
                                        : bind_tiles(rows, binding.threads, kernels);
  }

 private:
  /// The rows of one task. Each task dequantizes its weights anew, at the cost of several rows.
  static constexpr int64_t kMostTileRows = 576;
  static constexpr uint32_t kInPlace = 1U << ops::kResidualInput;

  /// A task's part of the result, and how many rows of weights it dequantizes at a time.
  struct Tile {
    int64_t rows;
    int64_t columns;
    int64_t depth;
  };

  const uint8_t* panel(const Launch& launch, int64_t column) const {
    return launch.input<uint8_t>(1) + column * layout_.column_bytes;
  }

  StepPtr bind_rows(int64_t rows, const Kernels& kernels) const {
    const int64_t nr = kernels.nbits->tile.nr;
    const int64_t grain = ceil_div(8 * kElementsPerTask, nr * layout_.depth);
    return make_step({"nbits_row", 0, kInPlace}, [=, this, &kernels](const Launch& launch) {
      launch.team.for_ranges(ceil_div(columns_, nr), grain, [&](int64_t from, int64_t to, int) {
        for (int64_t column = from * nr; column < to * nr; column += nr) {
          for (int64_t row = 0; row < rows; ++row) {
            const int64_t corner = row * columns_ + column;
            kernels.nbits->gemv(layout_, {launch.input(0) + row * layout_.depth,
                                          panel(launch, column), std::min(nr, columns_ - column),
                                          shifted(launch.input(ops::kBiasInput), column),
                                          shifted(launch.input(ops::kResidualInput), corner),
                                          launch.output() + corner, activation_});
          }
        }
      });
    });
  }

  /// The depth, and so the order of each sum, does not depend on the threads.
  Tile choose_tile(int64_t rows, int threads, const Kernels& kernels) const {
    constexpr int64_t kDepth = 512;
    const int64_t nr = kernels.nbits->tile.nr;
    const int64_t panels = ceil_div(columns_, nr);
    const int64_t fitting = level2_cache_bytes() / 4 / (kDepth * nr * int64_t{sizeof(float)});
    const int64_t group = std::max<int64_t>(std::min(fitting, panels / (8 * threads)), 1);
    int64_t row_blocks = ceil_div(rows, kMostTileRows);
    if (panels < 4 * threads && panels % threads != 0) row_blocks = round_up(row_blocks, threads);
    return {round_up(ceil_div(rows, row_blocks), kernels.nbits->gemm->tile.mr), group * nr, kDepth};
  }

  StepPtr bind_tiles(int64_t rows, int threads, const Kernels& kernels) const {
    const Tile tile = choose_tile(rows, threads, kernels);
    const int64_t across = ceil_div(columns_, tile.columns);
    const int64_t tasks = across * ceil_div(rows, tile.rows);
    const uint64_t bytes = float_bytes(std::min(tile.depth, layout_.depth) * tile.columns);
    std::vector<int64_t> offsets(tile.rows);
    for (int64_t row = 0; row < tile.rows; ++row) offsets[row] = row * layout_.depth;
    return make_step({"nbits_gemm", bytes * threads, kInPlace},
                     [=, this, &kernels](const Launch& launch) {
                       launch.team.for_each(tasks, [&](int64_t task, int thread) {
                         const int64_t row = task / across * tile.rows;
                         const int64_t column = task % across * tile.columns;
                         const Tile part{std::min(tile.rows, rows - row),
                                         std::min(tile.columns, columns_ - column), tile.depth};
                         multiply_tile(launch, kernels, row, column, part, offsets.data(),
                                       scratch_floats(launch, thread * bytes));
                       });
                     });
  }

  void multiply_tile(const Launch& launch, const Kernels& kernels, int64_t row, int64_t column,
                     const Tile& tile, const int64_t* row_offsets, float* dequantized) const {
    constexpr int64_t kOneSegment = 0;
    const int64_t nr = kernels.nbits->tile.nr;
    const int64_t corner = row * columns_ + column;
    GemmBlock block{.row_offsets = row_offsets,
                    .rows = tile.rows,
                    .segment_offsets = &kOneSegment,
                    .segment_count = 1,
                    .b = dequantized,
                    .columns = tile.columns,
                    .c = launch.output() + corner,
                    .c_stride = columns_,
                    .bias = shifted(launch.input(ops::kBiasInput), column),
                    .addend = shifted(launch.input(ops::kResidualInput), corner)};
    for (int64_t first = 0; first < layout_.depth; first += block.depth) {
      int64_t last = first + tile.depth;
      last -= last % layout_.block % kernels.nbits->tile.kr;  // The next part starts a word.
      last = std::min(last, layout_.depth);
      block.a = launch.input(0) + row * layout_.depth + first;
      block.depth = block.b_rows = last - first;
      for (int64_t at = 0; at < tile.columns; at += nr) {
        kernels.nbits->dequantize(layout_, panel(launch, column + at),
                                  std::min(nr, tile.columns - at), first, last,
                                  dequantized + at * block.depth);
      }
      if (last == layout_.depth) block.activation = activation_;
      kernels.nbits->gemm->run(block);
      block.bias = nullptr;
      block.addend = block.c;
    }
  }

  NBitsLayout layout_;
  int64_t columns_;
  Activation activation_;
};

const ops::Registration kNBitsLinearOperator{
    {"NBitsLinear", ops::make<NBitsLinear>, ops::kNoTraits, kCpuDomain}};

}  // namespace

NBitsLayout read_nbits_layout(const ir::Attributes& attributes) {
  const auto read = [&](std::string_view name, auto least, auto most) {
    const int64_t value = attributes.integer(name);
    require(value >= static_cast<int64_t>(least) && value <= static_cast<int64_t>(most),
            "its {} cannot be {}", name, value);
    return static_cast<decltype(most)>(value);
  };
  NBitsLayout layout{.depth = read("depth", 1, 1 << 30),
                     .block = read("block_size", 1, 1 << 30),
                     .bits = read("bits", 4, 8),
                     .scales = read("scales", NBitsNumbers::Float32, NBitsNumbers::BFloat16),
                     .zeros = read("zeros", NBitsNumbers::None, NBitsNumbers::BFloat16)};
  require(layout.bits % 4 == 0, "its bits cannot be {}", layout.bits);
  layout.scale_bytes = real_number_bytes(layout.scales);
  layout.zero_bytes = real_number_bytes(layout.zeros);
  layout.weight_bytes = ceil_div(layout.block * layout.bits, 32) * 4;
  const int64_t blocks = ceil_div(layout.depth, layout.block);
  layout.column_bytes = blocks * (layout.zero_bytes + layout.scale_bytes + layout.weight_bytes);
  if (layout.zeros == NBitsNumbers::Quantized)
    layout.column_bytes += ceil_div(blocks * layout.bits, 8);
  return layout;
}

}  // namespace ferrule::cpu
