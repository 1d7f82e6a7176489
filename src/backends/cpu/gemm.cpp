#include "backends/cpu/gemm.h"

#include <algorithm>

#include "backends/cpu/machine.h"
#include "base/shapes.h"

namespace ferrule::cpu {
namespace {

constexpr int64_t kFloat = sizeof(float);

}  // namespace

void RowLayout::list_offsets(int64_t row, int64_t count, int64_t* offsets) const {
  constexpr size_t kLast = kLevels - 1;
  std::array<int64_t, kLevels> index{};
  for (size_t level = kLast; row > 0; --level) {
    const bool fits = row < counts[level];
    index[level] = fits ? row : row % counts[level];
    row = fits ? 0 : row / counts[level];
  }
  while (count > 0) {
    int64_t offset = 0;
    for (size_t level = 0; level <= kLast; ++level) offset += index[level] * steps[level];
    const int64_t run = std::min(count, counts[kLast] - index[kLast]);
    for (int64_t i = 0; i < run; ++i, offset += steps[kLast]) *offsets++ = offset;
    count -= run;
    index[kLast] += run;
    for (size_t level = kLast; level > 0 && index[level] == counts[level]; --level) {
      index[level] = 0;
      ++index[level - 1];
    }
  }
}

int64_t packed_size(const GemmKernel& kernel, int64_t depth, int64_t columns) {
  return element_count(Shape{round_up(depth, kernel.tile.kr), kernel.tile.padded(columns)});
}

void pack_matrix(const GemmKernel& kernel, const MatrixView& b, float* packed, Team& team) {
  const int64_t nr = kernel.tile.nr;
  team.for_ranges(ceil_div(b.columns, nr), ceil_div(kElementsPerTask, nr * b.depth + 1),
                  [&](int64_t first, int64_t last, int) {
                    kernel.pack(b, first * nr, std::min(last * nr, b.columns), packed);
                  });
}

void multiply_row(const Kernels& kernels, const float* row, const MatrixView& b, int64_t first,
                  int64_t last, float* result) {
  const float* from = static_cast<const float*>(b.data) + first * b.column_step;
  if (b.column_step == 1) {
    kernels.row_times_rows(row, from, b.depth_step, b.depth, last - first, result + first);
  } else {
    kernels.row_times_columns(row, from, b.column_step, b.depth, last - first, result + first);
  }
}

GemmPartition::GemmPartition(const GemmTile& tile, const RowLayout& rows,
                             std::vector<int64_t> segments, int64_t depth, int64_t columns,
                             int threads, int64_t longest_sum)
    : tile_(tile),
      layout_(rows),
      segments_(std::move(segments)),
      rows_(rows.rows()),
      row_tiles_(ceil_div(rows_, tile.mr)),
      total_depth_(depth * std::ssize(segments_)),
      columns_(columns),
      unit_(int64_t{tile.nr} *
            (rows_ <= tile.few_rows &&
                     (threads == 1 ||
                      columns >= int64_t{tile.nr} * tile.panel_group * threads * 3 / 4)
                 ? tile.panel_group
                 : 1)),
      units_(ceil_div(columns, unit_)) {
  cut_depth(depth, longest_sum);
  cut_tasks(threads);
}

void GemmPartition::cut_depth(int64_t depth, int64_t longest_sum) {
  const int64_t segments = std::ssize(segments_);
  if (depth > longest_sum) {
    const int64_t part = round_up(ceil_div(depth, ceil_div(depth, longest_sum)), 16);
    for (int64_t segment = 0; segment < segments; ++segment) {
      for (int64_t at = 0; at < depth; at += part) {
        depth_blocks_.push_back({segment, 1, at, std::min(part, depth - at), segment * depth + at});
      }
    }
    return;
  }
  const int64_t most = longest_sum / std::max<int64_t>(depth, 1);
  const int64_t group = ceil_div(segments, ceil_div(segments, most));
  for (int64_t segment = 0; segment < segments; segment += group) {
    depth_blocks_.push_back(
        {segment, std::min(group, segments - segment), 0, depth, segment * depth});
  }
}

void GemmPartition::cut_tasks(int threads) {
  constexpr double kLeastWorkToShare = 60e3;  // Multiply-adds; about two microseconds.
  const DepthBlock& block = depth_blocks_.front();
  const int64_t unit_bytes = unit_ * block.segment_count * block.depth * kFloat;
  // The current block of B, the one being prefetched, A and C all share the cache. With few rows, A
  // is cheap to read again, and smaller blocks of B arrive sooner.
  const int64_t block_bytes =
      level2_cache_bytes() / (rows_ > tile_.few_rows && rows_ <= 64 ? 8 : 4);
  const int64_t most_units = block_bytes / std::max<int64_t>(unit_bytes, 1);
  column_blocks_ = ceil_div(units_, std::max<int64_t>(most_units, 1));
  row_blocks_ = ceil_div(rows_, kMostRows);
  // With very few rows, the time goes on reading B, so the work counts as at least four rows.
  const double work = static_cast<double>(std::max<int64_t>(rows_, 4)) *
                      static_cast<double>(total_depth_) * static_cast<double>(columns_);
  if (threads == 1 || work < kLeastWorkToShare) return;

  // Threads share the smaller operand and split the larger. Several tasks each even out the load.
  const int64_t wanted = std::clamp(static_cast<int64_t>(work / (8 * kLeastWorkToShare)),
                                    int64_t{threads}, int64_t{4} * threads);
  const bool columns_split_badly =
      10 * ceil_div(units_, threads) * unit_ * threads > 11 * columns_ && row_tiles_ >= 2 * threads;
  // Splitting by rows also keeps A and C with the thread that has the same rows in the neighbouring
  // layers.
  const bool keeps_rows =
      2 * rows_ * (columns_ + total_depth_) > total_depth_ * columns_ && row_tiles_ >= 4 * threads;
  if (rows_ > columns_ || keeps_rows || units_ < threads || columns_split_badly) {
    row_blocks_ = std::max(row_blocks_, ceil_div(wanted, column_blocks_));
    // A block of only one or two row tiles would read all of B for too little work.
    row_blocks_ = std::min(row_blocks_, std::max<int64_t>(row_tiles_ / 4, 1));
    row_blocks_ = std::min(round_up(row_blocks_, threads), row_tiles_);
    column_blocks_ = std::max(column_blocks_, std::min(ceil_div(threads, row_blocks_), units_));
  } else {
    column_blocks_ = std::max(column_blocks_, ceil_div(wanted, row_blocks_));
    column_blocks_ = std::min(round_up(column_blocks_, threads), units_);
  }
}

int64_t GemmPartition::most_columns() const {
  const int64_t units = ceil_div(units_, std::max<int64_t>(column_blocks_, 1));
  return std::min(units * unit_, tile_.padded(columns_));
}

int64_t GemmPartition::first_column(int64_t block) const {
  return std::min(units_ * block / column_blocks_ * unit_, columns_);
}

int64_t GemmPartition::first_row(int64_t block) const {
  // Tall blocks are multiples of MR rows. For short blocks, equal shares matter more.
  if (row_tiles_ < 16 * row_blocks_) return rows_ * block / row_blocks_;
  return std::min(row_tiles_ * block / row_blocks_ * tile_.mr, rows_);
}

void Gemm::run(const GemmOperands& operands) const {
  for (int64_t task = 0; task < task_count(); ++task) run_task(operands, task);
}

GemmPartition::Part GemmPartition::part(int64_t task, RowOffsets& row_offsets) const {
  const int64_t column = first_column(task % column_blocks_);
  const int64_t end = first_column(task % column_blocks_ + 1);
  const int64_t row = first_row(task / column_blocks_);
  const int64_t rows = first_row(task / column_blocks_ + 1) - row;
  layout_.list_offsets(row, rows, row_offsets.data());
  return {row, rows, column, end - column, end == columns_ && row_blocks_ > 1 ? 0 : end};
}

void Gemm::run_task(const GemmOperands& operands, int64_t task) const {
  RowOffsets row_offsets;  // NOLINT(*-member-init): filled on the next line.
  const auto [first_row, rows, column, columns, next_column] = this->part(task, row_offsets);
  const int64_t row_bytes = tile_.nr * kFloat;
  const int64_t b_rows = round_up(total_depth_, tile_.kr);
  const int64_t corner = first_row * operands.c_stride + column;
  GemmBlock part{
      .row_offsets = row_offsets.data(),
      .rows = rows,
      .b = operands.packed_b + column * b_rows,
      .b_rows = b_rows,
      .columns = columns,
      .c = operands.c + corner,
      .c_stride = operands.c_stride,
      .prefetch_step = std::min(4 * row_bytes / ceil_div(rows, tile_.mr), 2 * row_bytes)};
  // If B is a single block, it is in the cache after the first rows, and there is nothing to
  // prefetch.
  if (row_blocks_ > 1 && column_blocks_ == 1 && depth_blocks_.size() == 1) part.prefetch_step = 0;
  for (const DepthBlock& block : depth_blocks_) {
    const bool is_first = &block == &depth_blocks_.front();
    const bool is_last = &block == &depth_blocks_.back();
    part.a = operands.a + block.a_offset;
    part.segment_offsets = &segments_[block.first_segment];
    part.segment_count = block.segment_count;
    part.depth = block.depth;
    part.b_first = block.b_first;
    part.bias = is_first && operands.bias != nullptr ? operands.bias + column : nullptr;
    const float* addend = is_first ? operands.residual : operands.c;
    part.addend = addend == nullptr ? nullptr : addend + corner;
    part.activation = is_last ? operands.activation : Activation();
    // Weights come from memory, so each row tile prefetches a slice of the next block.
    part.prefetch_offset =
        is_last ? (next_column - column) * b_rows * kFloat - block.b_first * row_bytes
                : block.segment_count * block.depth * row_bytes;
    kernel_.run(part);
  }
}

}  // namespace ferrule::cpu
