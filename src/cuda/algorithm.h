// What cuBLASLt and cuDNN are asked to compute, and the algorithms that they offer for it.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "cuda/work.h"

namespace ferrule::cuda {

class Stream;

/// The arithmetic of a library call, and what is added to its sums. The activation is left to our
/// own kernel, since the libraries' ReLU may turn NaN into 0.
struct Arithmetic {
  /// Of every operand. Sums are in float32.
  DataType type;
  bool allows_tf32;
  bool has_bias;
  bool has_addend;
};

/// A batch of products of row-major matrices: rows x depth times depth x columns.
struct Product {
  Arithmetic arithmetic;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  bool b_is_transposed;
  int64_t batch = 1;
  /// From one matrix to the next; 0 for one that serves the whole batch.
  int64_t a_step = 0;
  int64_t b_step = 0;
};

/// Of channels-last images by filters x height x width x channels, with equal pads at both ends.
struct Convolution {
  Arithmetic arithmetic;
  Window window;
  int32_t filters;
  int32_t groups;
};

/// One algorithm of cuBLASLt or cuDNN, bound to a problem, for one thread at a time.
class Algorithm {
 public:
  static constexpr size_t kWorkspaceAlignment = 256;

  /// Each is aligned to 64 bytes. The addend is laid out as the result.
  struct Operands {
    const void* a;
    const void* b;
    const void* bias;
    const void* addend;
    void* result;
    void* workspace;
  };

  virtual ~Algorithm() = default;
  /// Returns whether it did the bias and the addend. If not, it did neither.
  virtual bool run(Stream& stream, const Operands& operands) = 0;

  size_t workspace_bytes = 0;
};

using Algorithms = std::vector<std::unique_ptr<Algorithm>>;

}  // namespace ferrule::cuda
