#include "backends/cpu/bfloat16_gemm.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "base/shapes.h"

namespace ferrule::cpu {

BFloat16Gemm::BFloat16Gemm(const Kernels& kernels, int64_t depth, int64_t columns)
    : kernels_(kernels),
      gemm_(*kernels.low_precision.gemm(Operands::BFloat16)),
      depth_(depth),
      words_(ceil_div(depth, 2)),
      row_words_(round_up(words_, kernels.lanes)),
      columns_(columns) {}

int64_t BFloat16Gemm::scratch_size() const {
  return std::max<int64_t>(kMostRows, gemm_.tile.nr) * row_words_;
}

void BFloat16Gemm::round_rows(const float* x, int64_t rows, int64_t stride, float* words) const {
  kernels_.low_precision.rows_to_bfloat16(x, stride, rows, depth_, words, row_words_);
}

void BFloat16Gemm::pack(const MatrixView& b, float* packed, float* scratch) const {
  const auto* data = static_cast<const float*>(b.data);
  for (int64_t column = 0; column < columns_; column += gemm_.tile.nr) {
    const int64_t count = std::min<int64_t>(gemm_.tile.nr, b.columns - column);
    float* panel = packed + column * words_;
    if (b.column_step == 1) {
      kernels_.low_precision.pair_bfloat16_rows(data + column, b.depth_step, depth_, count, panel);
      continue;
    }
    // Words are packed as floats are, and the two kernels have panels of the same width.
    round_rows(data + column * b.column_step, count, b.column_step, scratch);
    kernels_.gemm->pack({scratch, words_, count, 1, row_words_}, 0, count, panel);
  }
}

void BFloat16Gemm::drop_non_finite(float* packed) const {
  for (float& word : std::span(packed, packed_size())) {
    auto halves = std::bit_cast<std::array<uint16_t, 2>>(word);
    std::ranges::replace_if(halves, [](uint16_t half) { return (half & 0x7F80) == 0x7F80; }, 0);
    word = std::bit_cast<float>(halves);
  }
}

void BFloat16Gemm::run(const Task& task, float* scratch) const {
  const int64_t nr = gemm_.tile.nr;
  const int64_t panels = ceil_div(columns_, nr);
  const int64_t column = panels * task.part / task.parts * nr;
  const int64_t end = std::min(panels * (task.part + 1) / task.parts * nr, columns_);
  if (column == end) return;
  std::array<int64_t, kMostRows> row_offsets;  // NOLINT(*-member-init): filled below.
  const int64_t blocks = ceil_div(task.rows, kMostRows);
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t row = task.rows * block / blocks;
    const int64_t rows = task.rows * (block + 1) / blocks - row;
    round_rows(task.a + row * task.a_stride, rows, task.a_stride, scratch);
    for (int64_t r = 0; r < rows; ++r) row_offsets[r] = 4 * r * row_words_;
    constexpr int64_t kOneSegment = 0;
    gemm_.run(
        {.a = reinterpret_cast<const std::byte*>(scratch),
         .row_offsets = row_offsets.data(),
         .rows = rows,
         .segment_offsets = &kOneSegment,
         .segment_count = 1,
         .depth = words_,
         .b = reinterpret_cast<const std::byte*>(task.packed_b + column * words_),
         .columns = end - column,
         .prefetch_offset = task.prefetches ? 4 * packed_size() : 0,
         .prefetch_step =
             task.prefetches ? 16 * nr / std::max<int64_t>(ceil_div(rows, gemm_.tile.mr), 4) : 0,
         .epilogue = {.c = reinterpret_cast<std::byte*>(task.c + row * task.c_stride + column),
                      .c_stride = task.c_stride}});
  }
}

}  // namespace ferrule::cpu
