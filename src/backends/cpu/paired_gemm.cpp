#include "backends/cpu/paired_gemm.h"

#include <algorithm>

#include "backends/cpu/machine.h"
#include "base/shapes.h"

namespace ferrule::cpu {
namespace {

/// The start of a thread's scratch memory: whose rows follow it.
struct alignas(64) PackedRowsTag {
  const float* a;
  int64_t row_block;
};

/// The start of each depth block's packed rows.
struct alignas(64) PackedRowsHeader {
  int64_t paired;
};
constexpr int64_t kPackedHeaderFloats = sizeof(PackedRowsHeader) / sizeof(float);

}  // namespace

PairedGemm::PairedGemm(const PairedKernel& kernel, const RowLayout& rows,
                       std::vector<int64_t> segments, int64_t depth, int64_t columns, int threads,
                       bool is_sliced)
    : kernel_(kernel),
      weights_(depth * std::ssize(segments), columns),
      layout_(rows),
      segments_(std::move(segments)),
      segment_depth_(depth),
      threads_(threads),
      rows_(rows.rows()),
      row_tiles_(ceil_div(rows_, PairedLayout::kMr)) {
  const PairedLayout block = weights_.block(0).layout;
  const int64_t cache = level2_cache_bytes() / int64_t{sizeof(float)};
  is_resident_ = weights_.size() <= cache * 3 / 8;
  prefetches_rows_ = is_resident_ && !is_sliced && segments_.size() == 1;
  for (int64_t level = RowLayout::kLevels - 1, step = depth; level >= 0;
       step *= rows.counts[level--]) {
    prefetches_rows_ &= rows.counts[level] == 1 || rows.steps[level] == step;
  }
  // One row reads each panel once, and several at a time.
  chunk_panels_ =
      rows_ == 1 ? weights_.panel_count() : std::max<int64_t>(cache / 8 / block.panel_size, 1);
  cut_tasks(is_sliced);
  packed_size_ = kPackedHeaderFloats + (ceil_div(row_tiles_, row_blocks_) + 1) * block.tile_size;
  const bool keeps = column_blocks_ > 1 && packed_size_ * weights_.block_count() <= 4 * cache;
  packed_step_ = keeps ? packed_size_ : 0;
}

void PairedGemm::cut_tasks(bool is_sliced) {
  // The packed rows should stay in the L2 cache. If B stays there too, nothing is lost by taking
  // only as many as the L1 cache holds.
  const int64_t tile_bytes = weights_.block(0).layout.tile_size * int64_t{sizeof(float)};
  const int64_t room = level2_cache_bytes() / (is_resident_ && !is_sliced ? 32 : 2);
  const int64_t most_tiles =
      std::clamp<int64_t>(room / tile_bytes, 2, GemmPartition::kMostRows / PairedLayout::kMr);
  const int64_t fewest = ceil_div(row_tiles_, most_tiles);
  const int64_t panels = weights_.panel_count();
  row_blocks_ = fewest;
  // In cycles: a tile times a panel, and the least that is worth another thread's while.
  const double unit = 16.0 / 3 * static_cast<double>(weights_.depth());
  constexpr double kLeastTask = 3000;
  const auto worth =
      static_cast<int64_t>(unit * static_cast<double>(row_tiles_ * panels) / kLeastTask);
  const int64_t sharers = std::clamp<int64_t>(worth, 1, threads_);
  if (sharers == 1) return;

  // Threads that share rows each pack them, and threads that share columns each fetch them. These
  // are the costs of a tile and of a panel, in units.
  constexpr double kPack = 0.4;
  constexpr double kFetch = 0.5;
  // However few its rows, a panel takes this long to arrive from memory.
  const double arrival = is_resident_ ? 1 : 4.5;
  // A thread that has whole rows finds A in its own cache, and leaves C there for the next layer.
  const double crossing = 38 / static_cast<double>(weights_.depth());
  double least = 0;
  for (int64_t across = 1; across <= std::min(sharers, panels); ++across) {
    const int64_t down = std::min(sharers / across, row_tiles_);
    const double tiles =
        std::max(static_cast<double>(ceil_div(rows_, down)) / PairedLayout::kMr, 1.0);
    const auto columns = static_cast<double>(ceil_div(panels, across));
    const double cost =
        std::max(tiles, arrival) * columns + kPack * tiles +
        (across > 1 ? tiles * (0.5 + columns * crossing) : 0) +
        kFetch * columns * static_cast<double>(is_resident_ ? 1 : ceil_div(fewest, down));
    if (across > 1 && cost >= least) continue;
    least = cost;
    row_blocks_ = std::min(round_up(fewest, down), row_tiles_);
    column_blocks_ = across;
  }
  // Several tasks for each thread even out the load.
  const int64_t wanted = std::min(4 * sharers, worth / 4);
  column_blocks_ *= std::clamp<int64_t>(wanted / task_count(), 1, panels / column_blocks_);
}

uint64_t PairedGemm::scratch_bytes() const {
  return sizeof(PackedRowsTag) +
         (packed_step_ * (weights_.block_count() - 1) + packed_size_) * sizeof(float);
}

void PairedGemm::reset(std::byte* scratch) { new (scratch) PackedRowsTag{}; }

int64_t PairedGemm::first_row(int64_t block) const {
  // A thread's equal share matters more than whole tiles, unless its blocks are many and short.
  if (row_blocks_ <= 2 * threads_) return rows_ * block / row_blocks_;
  return std::min(row_tiles_ * block / row_blocks_ * PairedLayout::kMr, rows_);
}

void PairedGemm::run_task(const GemmOperands& operands, int64_t task, std::byte* scratch) const {
  const int64_t first = weights_.panel_count() * (task % column_blocks_) / column_blocks_;
  const int64_t end = weights_.panel_count() * (task % column_blocks_ + 1) / column_blocks_;
  GemmOperands part = operands;
  part.c += first * PairedLayout::kNr;
  if (part.bias != nullptr) part.bias += first * PairedLayout::kNr;
  if (part.residual != nullptr) part.residual += first * PairedLayout::kNr;
  run_part(part, task / column_blocks_, first, end, scratch);
}

void PairedGemm::reset_slices(std::byte* scratch) const {
  for (int64_t block = 0; block < row_blocks_; ++block) reset(scratch + block * scratch_bytes());
}

void PairedGemm::run_slice(const GemmOperands& operands, int64_t column, int64_t columns,
                           std::byte* scratch) const {
  for (int64_t block = 0; block < row_blocks_; ++block) {
    run_part(operands, block, column / PairedLayout::kNr,
             ceil_div(column + columns, PairedLayout::kNr), scratch + block * scratch_bytes());
  }
}

int64_t PairedGemm::pack_rows(const GemmOperands& operands, const PairedWeights::Block& block,
                              const int64_t* row_offsets, int64_t rows, float* tiles) const {
  const float* factors = operands.packed_b + block.factors;
  std::array<float, PairedLayout::kMostDepth> gated;  // NOLINT(*-member-init)
  if (operands.gate != nullptr) {
    std::transform(factors, factors + block.layout.depth, operands.gate + block.first_depth,
                   gated.begin(), std::multiplies());
    factors = gated.data();
  }
  return kernel_.pack_rows(
      block.layout,
      {operands.a, row_offsets, rows, &segments_[block.first_depth / segment_depth_],
       segment_depth_, block.first_depth % segment_depth_, factors,
       operands.packed_b[block.least_spread], &operands.prologue},
      tiles);
}

void PairedGemm::run_part(const GemmOperands& operands, int64_t row_block, int64_t first_panel,
                          int64_t end_panel, std::byte* scratch) const {
  constexpr int64_t kNr = PairedLayout::kNr;
  const int64_t row = first_row(row_block);
  const int64_t rows = first_row(row_block + 1) - row;
  const int64_t panels = weights_.panel_count();

  auto& tag = *reinterpret_cast<PackedRowsTag*>(scratch);
  const bool is_packed = (packed_step_ > 0 || weights_.block_count() == 1) && tag.a == operands.a &&
                         tag.row_block == row_block;
  const bool had_b = tag.a == operands.a && tag.row_block != row_block;
  tag = {operands.a, row_block};
  GemmPartition::RowOffsets row_offsets;  // NOLINT(*-member-init): filled on the next line.
  if (!is_packed) layout_.list_offsets(row, rows, row_offsets.data());

  const float* b = operands.packed_b;
  for (int64_t index = 0; index < weights_.block_count(); ++index) {
    const bool is_last = index + 1 == weights_.block_count();
    const PairedWeights::Block block = weights_.block(index);
    const PairedWeights::Block next = weights_.block(is_last ? 0 : index + 1);
    float* packed = reinterpret_cast<float*>(&tag + 1) + index * packed_step_;
    auto& header = *reinterpret_cast<PackedRowsHeader*>(packed);
    float* tiles = packed + kPackedHeaderFloats;
    if (!is_packed) header.paired = pack_rows(operands, block, row_offsets.data(), rows, tiles);

    const int64_t chunks = ceil_div(end_panel - first_panel, chunk_panels_);
    const int64_t chunk = ceil_div(end_panel - first_panel, chunks);
    for (int64_t panel = first_panel; panel < end_panel; panel += chunk) {
      const int64_t end = std::min(panel + chunk, end_panel);
      const int64_t column = (panel - first_panel) * kNr;
      const int64_t corner = row * operands.c_stride + column;
      const float* addend = index == 0 ? operands.residual : operands.c;
      // Weights come from memory, so the chunk that follows is prefetched. After the last, that is
      // the first of the next task.
      const float* ahead = b + block.panels + end * block.layout.panel_size;
      if (end == end_panel) {
        const bool wraps = end_panel == panels && row_blocks_ > 1;
        const int64_t following = !is_last ? first_panel : wraps ? 0 : end_panel;
        if (!is_last || end_panel < panels || wraps) {
          ahead = b + next.panels + following * next.layout.panel_size;
        }
      }
      int64_t ahead_floats = (end - panel) * block.layout.panel_size;
      // If B is in the cache already, the next rows of A are prefetched instead.
      if (prefetches_rows_ && column_blocks_ == 1 && had_b) {
        ahead_floats = rows * weights_.depth() / (chunks * weights_.block_count());
        ahead = operands.a + (row + rows) * weights_.depth() +
                (index * chunks + (panel - first_panel) / chunk) * ahead_floats;
      }
      kernel_.run(
          block.layout,
          {.tiles = tiles,
           .rows = rows,
           .paired = header.paired,
           .panels = b + block.panels + panel * block.layout.panel_size,
           .columns = std::min(end * kNr, weights_.columns()) - panel * kNr,
           .c = operands.c + corner,
           .c_stride = operands.c_stride,
           .bias = index == 0 && operands.bias != nullptr ? operands.bias + column : nullptr,
           .addend = addend == nullptr ? nullptr : addend + corner,
           .activation = is_last ? operands.activation : Activation(),
           .ahead = ahead,
           .ahead_bytes = ahead_floats * int64_t{sizeof(float)}});
    }
  }
}

}  // namespace ferrule::cpu
