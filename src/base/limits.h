// What Ferrule refuses to go beyond. Each lies far above real use; docs/limits.md lists them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ferrule::limits {

/// Of subgraphs and calls of functions together, of types, of JSON and of formulas.
constexpr int kNesting = 100;
/// The same as NumPy's.
constexpr size_t kRank = 64;
/// Of a tensor. Its bytes, and sums of a few such, then fit an int64_t.
constexpr int64_t kElements = int64_t{1} << 56;
/// In a model as it is read, and again in what its functions expand to.
constexpr size_t kNodes = 2'000'000;
/// Of a model's sparse tensors together, once they are dense.
constexpr uint64_t kSparseBytes = uint64_t{1} << 31;

constexpr uint64_t kFileBytes = uint64_t{1} << 40;
/// Of JSON and of labels, which take several times their size once parsed.
constexpr uint64_t kTextBytes = uint64_t{1} << 30;
constexpr uint64_t kPipelineBytes = uint64_t{1} << 20;
constexpr size_t kTableRowBytes = size_t{64} << 20;
constexpr int64_t kWeightChunks = 4096;

/// Of a picture, and of the input that it becomes.
constexpr int64_t kPixels = int64_t{1} << 28;
constexpr int kInputSide = 1 << 16;

constexpr int kThreads = 1024;

// Each of these throws a Limit error past its limit.

/// `what` is in the plural, such as "subgraphs".
void check_nesting(size_t depth, std::string_view what);
void check_rank(uint64_t rank);
/// `what` is such as "a pipeline file".
void check_size(uint64_t bytes, uint64_t limit, std::string_view what);
/// Its size and its nesting.
void check_json(std::string_view text);

}  // namespace ferrule::limits
