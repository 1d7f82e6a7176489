// GEMM, convolution and attention, each of which has several algorithms: cuBLASLt's, cuDNN's and
// our own.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <variant>
#include <vector>

#include "backends/cuda/work.h"

namespace ferrule::gpu {
class Stream;
}  // namespace ferrule::gpu

namespace ferrule::cuda {

/// activation(a * b + bias + addend), whose operands come in that order. Sums are in float32.
struct Arithmetic {
  /// The type of every operand and of the result.
  DataType type;
  bool allows_tf32;
  bool has_bias;
  /// The addend has the layout of the result.
  bool has_addend;
  Activation activation;
  /// If so, a kernel may read b before the kernel ahead of it has ended.
  bool b_is_constant;

  bool uses_tensor_cores() const { return type != DataType::Float32 || allows_tf32; }
  int element_bytes() const { return type == DataType::Float32 ? 4 : 2; }
  /// The number of elements in 16 bytes, the row alignment that the fast kernels need.
  int row_alignment() const { return 16 / element_bytes(); }
};

/// A batched GEMM of row-major matrices: (rows x depth) times (depth x columns).
struct Gemm {
  Arithmetic arithmetic;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  bool b_is_transposed;
  int64_t batch = 1;
  /// The batch strides; 0 for a matrix that the whole batch shares.
  int64_t a_step = 0;
  int64_t b_step = 0;
  /// If not 0, the transposed b is padded with zeros to this many columns. An algorithm may compute
  /// the extra columns too, for the sake of alignment.
  int64_t padded_columns = 0;
};

/// A convolution of NHWC images with weights laid out as filters x height x width x channels. The
/// padding is equal at both ends of an axis.
struct Convolution {
  /// The channel count to pad to for the fast kernels. A picture's three channels become four, for
  /// which cuDNN has kernels in every type but bfloat16.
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

/// ferrule::Attention. Its Refs have only their types set. Both k and v have one row for each key.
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
  /// As in ops::AttentionScale. It is 1 for float16, whose products cannot overflow.
  float query_scale = 1;
  float scale;
  bool zero_nan;
  bool hides;
  /// What the two GEMMs round their operands to.
  DataType gemm_type;
  bool allows_tf32;
};

using Problem = std::variant<Gemm, Convolution, Attention>;

/// Where algorithms come from. A library's own ReLU may turn NaN into 0, so algorithms that fuse it
/// have separate providers, and each is tested on the device before it is trusted. The other
/// library algorithms leave the activation to a kernel of ours. Engine files store these numbers.
enum class Provider : uint8_t { Own, Cublas, Cudnn, CublasWithRelu, CudnnWithRelu };

/// One way to solve one problem, for one thread at a time.
class Algorithm {
 public:
  static constexpr size_t kWorkspaceAlignment = 256;
  /// Large, because cuDNN's float32 engines copy their input and their result.
  static constexpr size_t kMostWorkspace = size_t{1} << 30;
  static constexpr size_t kMostInputs = 5;

  /// Each is aligned to 64 bytes, or is null if the problem has none.
  struct Operands {
    std::array<void*, kMostInputs> inputs;
    void* result;
    void* workspace;
  };

  virtual ~Algorithm() = default;
  /// Queues the whole computation. Returns false if the library refuses the algorithm that it had
  /// offered.
  [[nodiscard]] virtual bool run(gpu::Stream& stream, const Operands& operands) = 0;

  size_t workspace_bytes = 0;
  /// Whether the library refused to fuse the bias or the addend, which then take another kernel.
  bool was_refused_fusion = false;
  /// Whether its first run compiles a kernel, which takes about a second in each process.
  bool compiles = false;
};

using Algorithms = std::vector<std::unique_ptr<Algorithm>>;

}  // namespace ferrule::cuda
