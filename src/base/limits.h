// Limits on the size of inputs. Each lies far above real use; docs/limits.md lists them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ferrule::limits {

/// The nesting depth of subgraphs and function calls together, of types, of JSON and of formulas.
constexpr int kNesting = 100;
/// A tensor's rank, as in NumPy.
constexpr size_t kRank = 64;
/// Elements in a tensor. Its size in bytes, and the sum of a few such sizes, then fit an int64_t.
constexpr int64_t kElements = int64_t{1} << 56;
/// Nodes in a model as it is read, and again after its functions are inlined.
constexpr size_t kNodes = 2'000'000;
/// The total size of a model's sparse tensors, once they are made dense.
constexpr uint64_t kSparseBytes = uint64_t{1} << 31;

constexpr uint64_t kFileBytes = uint64_t{1} << 40;
/// The size of a JSON or labels file, which takes several times as much memory once parsed.
constexpr uint64_t kTextBytes = uint64_t{1} << 30;
constexpr uint64_t kPipelineBytes = uint64_t{1} << 20;
constexpr size_t kTableRowBytes = size_t{64} << 20;
constexpr int64_t kWeightChunks = 4096;

/// Pixels in a picture, and in the model input that is made from it.
constexpr int64_t kPixels = int64_t{1} << 28;
constexpr int kInputSide = 1 << 16;

constexpr int kThreads = 1024;

// Each of these throws a Limit error past its limit.

/// `what` is in the plural, such as "subgraphs".
void check_nesting(size_t depth, std::string_view what);
void check_rank(uint64_t rank);
/// `what` names the kind of input, such as "a pipeline file".
void check_size(uint64_t bytes, uint64_t limit, std::string_view what);
/// Checks the text's size and nesting depth.
void check_json(std::string_view text);

}  // namespace ferrule::limits
