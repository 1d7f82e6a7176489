#include "backends/cpu/paired_weights.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <random>
#include <span>
#include <vector>

#include "backends/cpu/machine.h"
#include "base/memory.h"
#include "base/shapes.h"

namespace ferrule::cpu {
namespace {

constexpr int64_t kCacheLineFloats = 16;

/// Turns the sizes of B's rows into the powers of two that even them out, and writes their inverses
/// to `factors`, for A. Features in unlike units then meet weights of like sizes. The signs are
/// random, so that the products a0 a1 and b0 b1 do not add up even if all elements are positive.
void even_out_rows(std::span<float> sizes, float* factors) {
  constexpr float kLeastFactor = 0x1p-60F;
  std::minstd_rand signs;  // NOLINT(cert-*): every build must give the same signs.
  const float largest = std::ranges::max(sizes);
  for (float& size : sizes) {
    const float sign = signs() > std::minstd_rand::max() / 2 ? 1 : -1;
    // Rows that differ only by chance keep the same factor.
    const float share = std::max(1.9F * size / largest, kLeastFactor);
    *factors = size == 0 ? 0 : std::ldexp(sign, std::ilogb(share));
    size = size == 0 ? 0 : 1 / *factors;
    ++factors;
  }
}

}  // namespace

PairedWeights::PairedWeights(int64_t depth, int64_t columns)
    : depth_(depth),
      columns_(columns),
      panel_count_(ceil_div(columns, PairedLayout::kNr)),
      block_depth_(round_up(ceil_div(depth, ceil_div(depth, PairedLayout::kMostDepth)),
                            PairedLayout::kGroup)),
      block_count_(ceil_div(depth, block_depth_)),
      block_size_(kCacheLineFloats + block_depth_ +
                  panel_count_ * PairedLayout{block_depth_}.panel_size) {}

PairedWeights::Block PairedWeights::block(int64_t index) const {
  const int64_t first = index * block_depth_;
  const int64_t start = index * block_size_;
  return {{std::min(block_depth_, depth_ - first)},
          first,
          start,
          start + kCacheLineFloats,
          start + kCacheLineFloats + block_depth_};
}

int64_t PairedWeights::size() const {
  const Block last = block(block_count_ - 1);
  return last.panels + panel_count_ * last.layout.panel_size;
}

bool PairedWeights::pack(const Kernels& kernels, PlainPanel plain_panel, float* packed,
                         Team& team) const {
  const GemmTile& plain = kernels.gemm->tile;
  // Calls visit(block, panel, source) for each panel of each block.
  const auto for_each_panel = [&](const auto& visit) {
    const int64_t grain = ceil_div(kElementsPerTask, plain.nr * depth_);
    team.for_ranges(ceil_div(columns_, plain.nr), grain, [&](int64_t first, int64_t last, int) {
      const std::shared_ptr<void> buffer = allocate(depth_ * plain.nr * sizeof(float));
      for (int64_t column = first * plain.nr; column < last * plain.nr; column += plain.nr) {
        const int64_t columns = std::min<int64_t>(plain.nr, columns_ - column);
        const int64_t width = plain.padded(columns);
        const float* source = plain_panel(column, static_cast<float*>(buffer.get()));
        for (int64_t index = 0; index < block_count_; ++index) {
          for (int64_t at = 0; at < columns; at += PairedLayout::kNr) {
            visit(index, (column + at) / PairedLayout::kNr,
                  PairedSource{source + index * block_depth_ * width + at, width,
                               std::min(PairedLayout::kNr, columns - at)});
          }
        }
      }
    });
  };

  std::vector<float> sizes(panel_count_ * depth_);
  std::atomic<bool> is_safe{true};
  for_each_panel([&](int64_t index, int64_t panel, const PairedSource& source) {
    const Block part = block(index);
    if (!kernels.paired->survey(part.layout, source, &sizes[panel * depth_ + part.first_depth])) {
      is_safe = false;
    }
  });
  if (!is_safe) return false;
  std::vector<float> row_scales(depth_);
  kernels.window_sum({sizes.data(), panel_count_, depth_, 1, 0, depth_, 1, row_scales.data()});
  for (int64_t index = 0; index < block_count_; ++index) {
    const Block part = block(index);
    std::fill(packed + part.least_spread, packed + part.panels, 0.0F);
    even_out_rows(std::span(row_scales).subspan(part.first_depth, part.layout.depth),
                  packed + part.factors);
  }

  std::vector<int64_t> negligible(block_count_ * panel_count_);
  for_each_panel([&](int64_t index, int64_t panel, const PairedSource& source) {
    const Block part = block(index);
    negligible[index * panel_count_ + panel] =
        kernels.paired->pack_panel(part.layout, source, &row_scales[part.first_depth],
                                   packed + part.panels + panel * part.layout.panel_size);
  });
  // A row with more large elements than any column has negligible weights cannot hide them all from
  // a column, so its error is small beside that column's products. Sparse weights would leave few
  // such rows.
  for (int64_t index = 0; index < block_count_; ++index) {
    const Block part = block(index);
    const int64_t most =
        std::ranges::max(std::span(negligible).subspan(index * panel_count_, panel_count_));
    if (most > part.layout.depth / 4) return false;
    packed[part.least_spread] = 3 + 1.25F * static_cast<float>(most);
  }
  return true;
}

bool PairedWeights::pack(const Kernels& kernels, const MatrixView& b, float* packed,
                         Team& team) const {
  const auto panel = [&](int64_t column, float* buffer) {
    MatrixView part = b;
    part.data = static_cast<const std::byte*>(b.data) + column * b.column_step * sizeof(float);
    part.columns = std::min<int64_t>(kernels.gemm->tile.nr, b.columns - column);
    kernels.gemm->pack(part, 0, part.columns, buffer);
    return buffer;
  };
  return pack(kernels, panel, packed, team);
}

bool gains_by_pairing(const Kernels& kernels, int64_t rows, int64_t depth, int64_t columns) {
  return kernels.paired != nullptr && rows >= 32 && depth >= 64 &&
         columns >= (depth >= 96 ? 96 : 256);
}

}  // namespace ferrule::cpu
