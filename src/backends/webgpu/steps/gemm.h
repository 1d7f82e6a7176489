// The GEMM behind MatMul, convolution and MatMulNBits, which differ only in how they load.
#pragma once

#include "backends/webgpu/steps/steps.h"

namespace ferrule::webgpu {

/// The attributes in which tuning stores a GemmStep's key() and its fastest tile.
constexpr const char* kTunedGemm = "tuned_gemm";
constexpr const char* kTunedTile = "tuned_tile";

/// `batches` products of A, rows x depth, and B, depth x columns.
struct Gemm {
  int64_t batches;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  /// Whether each batch is a group of a convolution, whose columns lie beside those of the others.
  bool has_groups = false;
  /// Whether load_b gives a mat4x4f, of four neighbouring values of k.
  bool loads_blocks = false;
  /// Must read A and B, and define these. The loads take multiples of 4, but for B's k where it
  /// gives one vector, and give zeros from p.depth on. They may use p.rows and p.columns too.
  ///
  ///     fn row_of(batch: u32, m: u32) -> Row
  ///     fn load_a(row: Row, k: u32) -> vec4f     // four values of k
  ///     fn b_start(batch: u32) -> u32
  ///     fn load_b(start: u32, k: u32, n: u32) -> vec4f     // four values of n
  Kernel loads;
  std::optional<gpu::OperandLayout> weights;
};

/// Defines B's functions for constant weights, as `matrices` x depth x columns with the rows padded
/// to whole vectors. `shape` ends with the columns, and `strides` find it in the constant.
/// Large weights are stored as `type`.
void load_packed_weights(Gemm& gemm, const Shape& shape, const Ints& strides, DataType type);

class GemmStep final : public KernelStep {
 public:
  GemmStep(const Binding& binding, Gemm gemm);

  /// Describes all that the best tile depends on.
  std::string key() const;
  /// The tiles that suit the shape, by their estimated time.
  std::vector<size_t> tiles() const;
  Kernel kernel_with(size_t tile) const;
  const std::vector<Operand>& operands() const { return gemm_.loads.operands(); }
  DataType type_of(const Operand& operand) const;

 private:
  Gemm gemm_;
  std::vector<DataType> input_types_;
  std::string window_;
};

}  // namespace ferrule::webgpu
