// The heavy computations, each of which has several algorithms: cuBLASLt's, cuDNN's and our own.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <variant>
#include <vector>

#include "backends/cuda/work.h"

namespace ferrule::cuda {

class Stream;

/// activation(a * b + bias + addend), whose operands come in that order. Sums are in float32.
struct Arithmetic {
  /// Of every operand, and of the result.
  DataType type;
  bool allows_tf32;
  bool has_bias;
  /// It is laid out as the result.
  bool has_addend;
  Activation activation;
  /// If so, a kernel may read b before the kernel ahead of it has ended.
  bool b_is_constant;

  bool uses_tensor_cores() const { return type != DataType::Float32 || allows_tf32; }
  int element_bytes() const { return type == DataType::Float32 ? 4 : 2; }
  /// The elements in 16 bytes, which is how the fast kernels want rows to be aligned.
  int row_alignment() const { return 16 / element_bytes(); }
};

/// A batch of products of row-major matrices: rows x depth times depth x columns.
struct Gemm {
  Arithmetic arithmetic;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  bool b_is_transposed;
  int64_t batch = 1;
  /// From one matrix to the next; 0 for one that serves the whole batch.
  int64_t a_step = 0;
  int64_t b_step = 0;
  /// If not 0, the transposed b is followed by zeros up to so many columns, which may be computed
  /// too for the sake of alignment.
  int64_t padded_columns = 0;
};

/// Of NHWC images by filters x height x width x channels, with equal pads at both ends.
struct Convolution {
  /// The channels that the fast kernels take. A picture's three become four, which cuDNN has
  /// kernels for in all types but bfloat16.
  int32_t aligned_channels() const {
    const int32_t unit = window.channels <= 4 && arithmetic.type != DataType::BFloat16 ? 4
                         : arithmetic.uses_tensor_cores() ? arithmetic.row_alignment()
                                                          : 1;
    return groups > 1 ? window.channels : (window.channels + unit - 1) / unit * unit;
  }

  Arithmetic arithmetic;
  Window window;
  int32_t filters;
  int32_t groups;
};

/// ferrule::Attention, whose Refs have only their types set. Keys have a row for each key, as
/// values do.
struct Attention {
  struct Matrices {
    View batch;
    int32_t row_step;
    int32_t column_step;
  };

  Axes batch;
  Matrices q;
  Matrices k;
  Matrices v;
  Matrices mask;
  Matrices fill;
  Matrices y;
  int32_t queries;
  int32_t keys;
  int32_t depth;
  int32_t value_depth;
  float scale;
  bool zero_nan;
  bool hides;
  /// What the two GEMMs round their operands to.
  DataType gemm_type;
  bool allows_tf32;
};

using Problem = std::variant<Gemm, Convolution, Attention>;

/// Where algorithms come from. A library's own ReLU may turn NaN into 0, so those that fuse it are
/// kept apart: each must be tried on the device before it is trusted. The others leave the
/// activation to a kernel of ours. Engine files store these numbers.
enum class Provider : uint8_t { Own, Cublas, Cudnn, CublasWithRelu, CudnnWithRelu };

/// One way to solve one problem, for one thread at a time.
class Algorithm {
 public:
  static constexpr size_t kWorkspaceAlignment = 256;
  /// cuDNN's float32 engines take a copy of their input and their result.
  static constexpr size_t kMostWorkspace = size_t{1} << 30;
  static constexpr size_t kMostInputs = 5;

  /// Each is aligned to 64 bytes, or is null if the problem has none.
  struct Operands {
    std::array<void*, kMostInputs> inputs;
    void* result;
    void* workspace;
  };

  virtual ~Algorithm() = default;
  /// Queues all of the problem. Returns false if the library refuses what it had offered.
  [[nodiscard]] virtual bool run(Stream& stream, const Operands& operands) = 0;

  size_t workspace_bytes = 0;
  /// Whether the library would not add the bias or the addend, so that it takes another kernel.
  bool was_refused_fusion = false;
  /// Whether its first run compiles a kernel, which takes about a second in each process.
  bool compiles = false;
};

using Algorithms = std::vector<std::unique_ptr<Algorithm>>;

}  // namespace ferrule::cuda
