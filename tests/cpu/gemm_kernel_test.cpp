// Each GEMM descriptor must describe its kernel and its packer. These tests lay B out from the
// descriptor alone, compare that with the packer's bytes, and run the kernel on it. All values are
// small integers, so every result is exact.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "backends/cpu/gemm.h"
#include "backends/cpu/lowering/low_precision_weights.h"
#include "backends/cpu/machine.h"
#include "backends/cpu/steps/nbits.h"
#include "base/convert.h"

namespace ferrule::cpu {
namespace {

int a_element(int64_t row, int64_t k) { return static_cast<int>((5 * row + 3 * k) % 11); }
int b_element(int64_t k, int64_t column) { return static_cast<int>((7 * k + 4 * column) % 13) - 6; }

template <class Element>
std::vector<float> matrix_of(int64_t rows, int64_t columns, const Element& element) {
  std::vector<float> matrix(rows * columns);
  for (int64_t i = 0; i < rows * columns; ++i) {
    matrix[i] = static_cast<float>(element(i / columns, i % columns));
  }
  return matrix;
}

std::vector<float> expected_c(int64_t rows, int64_t depth, int64_t columns) {
  return matrix_of(rows, columns, [&](int64_t row, int64_t column) {
    int sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += a_element(row, k) * b_element(k, column);
    return sum;
  });
}

/// B in the layout that GemmTile documents.
std::vector<float> b_laid_out(const GemmTile& tile, int64_t depth, int64_t columns) {
  const int64_t padded_depth = round_up(depth, tile.kr);
  std::vector<float> packed(padded_depth * tile.padded(columns));
  for (int64_t column = 0; column < columns; ++column) {
    const int64_t first = column / tile.nr * tile.nr;
    const int64_t width = std::min<int64_t>(tile.nr, tile.padded(columns - first));
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t group = k / tile.kr * width + column - first;
      packed[first * padded_depth + group * tile.kr + k % tile.kr] =
          static_cast<float>(b_element(k, column));
    }
  }
  return packed;
}

std::vector<int64_t> columns_around_nr(const GemmTile& tile) {
  return {1, tile.column_multiple + 1, tile.nr - 1, tile.nr, (tile.panel_group + 1) * tile.nr + 1};
}

std::vector<std::byte> bytes_as(DataType type, const std::vector<float>& values) {
  std::vector<std::byte> bytes(values.size() * element_size(type));
  convert(values.data(), DataType::Float32, bytes.data(), type, std::ssize(values));
  return bytes;
}

TEST(GemmDescriptor, DescribesTheFp32KernelAndItsPacker) {
  constexpr int64_t kDepth = 37;
  Team team;
  for (const Kernels* kernels : available_kernels()) {
    const GemmKernel& kernel = *kernels->gemm;
    ASSERT_EQ(kernel.tile.nr % kernel.tile.column_multiple, 0);
    // Convolutions reorder and scale the rows of packed panels.
    ASSERT_EQ(kernel.tile.kr, 1);
    for (const int64_t columns : columns_around_nr(kernel.tile)) {
      SCOPED_TRACE(fmt::format("{}, {} columns", kernels->name, columns));
      const std::vector<float> laid_out = b_laid_out(kernel.tile, kDepth, columns);
      const std::vector<float> b = matrix_of(kDepth, columns, b_element);
      const std::vector<float> transposed = matrix_of(
          columns, kDepth, [](int64_t column, int64_t k) { return b_element(k, column); });
      for (const MatrixView& view : {MatrixView{b.data(), kDepth, columns, columns, 1},
                                     MatrixView{transposed.data(), kDepth, columns, 1, kDepth}}) {
        std::vector<float> packed(packed_size(kernel, kDepth, columns), 99);
        pack_matrix(kernel, view, packed.data(), team);
        EXPECT_EQ(packed, laid_out);
      }
      for (int64_t rows = 1; rows <= 2 * kernel.tile.mr + 1; ++rows) {
        std::vector<float> c(rows * columns);
        Gemm(kernel, RowLayout::matrix(rows, kDepth), {0}, kDepth, columns, 1)
            .run({matrix_of(rows, kDepth, a_element).data(), laid_out.data(), c.data(), columns});
        EXPECT_EQ(c, expected_c(rows, kDepth, columns)) << rows << " rows";
      }
    }
  }
}

struct OperandTypes {
  Operands operands;
  DataType a;
  DataType b;
};

void check_low_precision_descriptor(const Kernels& kernels, const OperandTypes& types,
                                    int64_t columns) {
  constexpr int64_t kDepth = 22;
  constexpr int64_t kOneSegment = 0;
  const LowPrecisionGemmKernel& kernel = *kernels.low_precision.gemm(types.operands);
  const std::vector<std::byte> laid_out =
      bytes_as(types.b, b_laid_out(kernel.tile, kDepth, columns));

  const LowPrecisionLayout layout(LowPrecisionLayout::linear(kDepth, columns), types.operands,
                                  kernels);
  const std::vector<float> filters =
      matrix_of(columns, kDepth, [](int64_t column, int64_t k) { return b_element(k, column); });
  LowPrecisionWeights weights{std::vector<int16_t>(filters.size())};
  convert(filters.data(), DataType::Float32, weights.elements.data(),
          layout.is_integer() ? DataType::Int16 : types.b, std::ssize(filters));
  std::vector<std::byte> packed(layout.matrix_bytes(), std::byte{99});
  Team team;
  pack_low_precision(weights, layout, packed.data(), team);
  EXPECT_EQ(packed, laid_out);

  const int64_t words = ceil_div(kDepth, kernel.tile.kr);
  const std::vector<float> scales(columns, 1);
  const std::vector<int32_t> sums(columns);
  std::vector<int64_t> row_offsets;
  for (int64_t rows = 1; rows <= 2 * kernel.tile.mr + 1; ++rows) {
    row_offsets.push_back(4 * words * (rows - 1));
    const std::vector<std::byte> a =
        bytes_as(types.a, matrix_of(rows, words * kernel.tile.kr, a_element));
    std::vector<float> c(rows * columns);
    kernel.run({.a = a.data(),
                .row_offsets = row_offsets.data(),
                .rows = rows,
                .segment_offsets = &kOneSegment,
                .segment_count = 1,
                .depth = words,
                .b = laid_out.data(),
                .columns = columns,
                .epilogue = {.input = {1, 0},
                             .weight_sums = layout.is_integer() ? sums.data() : nullptr,
                             .weight_scales = scales.data(),
                             .c = reinterpret_cast<std::byte*>(c.data()),
                             .c_stride = columns}});
    EXPECT_EQ(c, expected_c(rows, kDepth, columns)) << rows << " rows";
  }
}

TEST(GemmDescriptor, DescribesEachLowPrecisionKernelAndItsPacker) {
  for (const Kernels* kernels : available_kernels()) {
    for (const OperandTypes& types :
         {OperandTypes{Operands::U8S8, DataType::UInt8, DataType::Int8},
          OperandTypes{Operands::S16S16, DataType::Int16, DataType::Int16},
          OperandTypes{Operands::S16S8, DataType::Int16, DataType::Int8},
          OperandTypes{Operands::BFloat16, DataType::BFloat16, DataType::BFloat16},
          OperandTypes{Operands::Float16, DataType::Float32, DataType::Float16}}) {
      const LowPrecisionGemmKernel* kernel = kernels->low_precision.gemm(types.operands);
      if (kernel == nullptr) continue;
      for (const int64_t columns : columns_around_nr(kernel->tile)) {
        SCOPED_TRACE(fmt::format("{}, {}, {} columns", kernels->name,
                                 kOperandNames.at(static_cast<size_t>(types.operands)), columns));
        check_low_precision_descriptor(*kernels, types, columns);
      }
    }
  }
}

/// A panel of one block, with scales of 1 and the default zero point.
std::vector<uint32_t> nbits_panel_of(const NBitsLayout& layout, int64_t width, int64_t columns) {
  const int64_t per_word = 32 / layout.bits;
  std::vector<uint32_t> panel(width * layout.column_bytes / 4);
  for (int64_t column = 0; column < columns; ++column) {
    panel[column] = std::bit_cast<uint32_t>(1.0F);
    for (int64_t k = 0; k < layout.depth; ++k) {
      const auto value = static_cast<uint32_t>(b_element(k, column) + (1 << (layout.bits - 1)));
      panel[(1 + k / per_word) * width + column] |= value << (k % per_word * layout.bits);
    }
  }
  return panel;
}

// nbits_test.cpp checks that the packer agrees with these kernels.
TEST(GemmDescriptor, DescribesTheNBitKernels) {
  for (const Kernels* kernels : available_kernels()) {
    const NBitsKernel& kernel = *kernels->nbits;
    const GemmTile& tile = kernel.tile;
    ASSERT_EQ(tile.nr % kernel.gemm->tile.nr, 0);
    const int64_t depth = int64_t{3} * tile.kr;
    for (const int64_t bits : {4, 8}) {
      ASSERT_EQ(tile.kr * bits % 32, 0);
      const NBitsLayout layout =
          read_nbits_layout({{"depth", depth},
                             {"block_size", depth},
                             {"bits", bits},
                             {"scales", static_cast<int64_t>(NBitsNumbers::Float32)},
                             {"zeros", static_cast<int64_t>(NBitsNumbers::None)}});
      for (const int64_t columns : {1, tile.column_multiple + 1, tile.nr - 1, tile.nr}) {
        SCOPED_TRACE(fmt::format("{}, {} bits, {} columns", kernels->name, bits, columns));
        const std::vector<uint32_t> words = nbits_panel_of(layout, tile.padded(columns), columns);
        const auto* panel = reinterpret_cast<const uint8_t*>(words.data());
        std::vector<float> y(columns);
        kernel.gemv(layout, {matrix_of(1, depth, a_element).data(), panel, columns, nullptr,
                             nullptr, y.data()});
        EXPECT_EQ(y, expected_c(tile.mr, depth, columns));

        std::vector<float> packed(packed_size(*kernel.gemm, depth, columns), 99);
        kernel.dequantize(layout, panel, columns, 0, depth, packed.data());
        EXPECT_EQ(packed, b_laid_out(kernel.gemm->tile, depth, columns));
      }
    }
  }
}

}  // namespace
}  // namespace ferrule::cpu
