// GEMMs through cuBLASLt. Its matrices are column-major, so it sees each row-major matrix
// transposed, and y = a b is computed as y' = b' a'.
#include <algorithm>
#include <array>

#include "backends/cuda/plugin/kernels/algorithms.h"
#include "backends/cuda/plugin/libraries.h"

namespace ferrule::cuda {
namespace {

void check_cublas(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(
      status == CUBLAS_STATUS_ALLOC_FAILED ? Error::Kind::Limit : Error::Kind::Device,
      std::string("cuBLASLt failed while ") + doing + ": " + cublasLtGetStatusString(status));
}

constexpr const char* kDescribing = "describing a GEMM";

cudaDataType_t cublas_type(DataType type) {
  return type == DataType::Float16    ? CUDA_R_16F
         : type == DataType::BFloat16 ? CUDA_R_16BF
                                      : CUDA_R_32F;
}

/// How much of a GEMM cuBLASLt is asked for. Our epilogue does the rest.
enum class Fusion : uint8_t {
  /// Only the sums, with the padded columns, into the workspace.
  Padded,
  None,
  Addends,
  Relu,
};

struct GemmDescriptors {
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  GemmDescriptors(const Gemm& gemm, Fusion fusion) : gemm(gemm), fusion(fusion) {
    const Arithmetic& arithmetic = gemm.arithmetic;
    const int64_t width = fusion == Fusion::Padded ? gemm.padded_columns : gemm.columns;
    const auto describe = [&](Layout& layout, int64_t rows, int64_t columns, int64_t step) {
      check_cublas(cublasLtMatrixLayoutCreate(layout.place(), cublas_type(arithmetic.type), rows,
                                              columns, rows),
                   kDescribing);
      if (gemm.batch == 1) return;
      const auto batch = static_cast<int32_t>(gemm.batch);
      check_cublas(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                                    &batch, sizeof batch),
                   kDescribing);
      check_cublas(cublasLtMatrixLayoutSetAttribute(
                       layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &step, sizeof step),
                   kDescribing);
    };
    if (gemm.b_is_transposed) {
      describe(b, gemm.depth, width, gemm.b_step);
    } else {
      describe(b, width, gemm.depth, gemm.b_step);
    }
    describe(a, gemm.depth, gemm.rows, gemm.a_step);
    describe(result, width, gemm.rows, gemm.rows * width);

    const cublasComputeType_t compute =
        arithmetic.allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    check_cublas(cublasLtMatmulDescCreate(operation.place(), compute, CUDA_R_32F), kDescribing);
    set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, gemm.b_is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (adds() && arithmetic.has_bias) {
      set<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE,
                    fusion == Fusion::Relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
    }
  }

  bool adds() const { return fusion >= Fusion::Addends; }
  /// The size of the padded result, which comes first in the workspace.
  size_t staged_bytes() const {
    constexpr size_t kUnit = Algorithm::kWorkspaceAlignment;
    const size_t bytes = gemm.rows * gemm.padded_columns * gemm.arithmetic.element_bytes();
    return fusion == Fusion::Padded ? (bytes + kUnit - 1) / kUnit * kUnit : 0;
  }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) const {
    check_cublas(cublasLtMatmulDescSetAttribute(operation, attribute,
                                                static_cast<const void*>(&value), sizeof(T)),
                 kDescribing);
  }

  Gemm gemm;
  Fusion fusion;
  Layout a;
  Layout b;
  Layout result;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
};

class CublasAlgorithm final : public Algorithm {
 public:
  CublasAlgorithm(cublasLtHandle_t handle, std::shared_ptr<GemmDescriptors> descriptors,
                  const cublasLtMatmulHeuristicResult_t& offer)
      : handle_(handle), descriptors_(std::move(descriptors)), offer_(offer) {
    workspace_bytes = descriptors_->staged_bytes() + offer.workspaceSize;
    was_refused_fusion = descriptors_->fusion == Fusion::None;
  }

  bool run(gpu::Stream& any_stream, const Operands& operands) override {
    const auto& stream = static_cast<CudaStream&>(any_stream);
    const DeviceGuard on(stream.ordinal());
    const GemmDescriptors& d = *descriptors_;
    const Gemm& gemm = d.gemm;
    Epilogue rest = Epilogue::of(gemm.arithmetic, gemm.batch * gemm.rows, gemm.columns, operands);
    if (d.fusion == Fusion::Padded) {
      rest.sums.data = operands.workspace;
      rest.sums_row_step = gemm.padded_columns;
    }
    if (d.adds() && gemm.arithmetic.has_bias) {
      d.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, rest.bias.data);
    }
    const bool adds = d.adds() && gemm.arithmetic.has_addend;
    const float alpha = 1;
    const float beta = adds ? 1 : 0;
    void* workspace = offer_.workspaceSize == 0
                          ? nullptr
                          : static_cast<std::byte*>(operands.workspace) + d.staged_bytes();
    const cublasStatus_t status = cublasLtMatmul(
        handle_, d.operation, &alpha, operands.inputs[1], d.b, operands.inputs[0], d.a, &beta,
        adds ? rest.addend.data : rest.sums.data, d.result, rest.sums.data, d.result, &offer_.algo,
        workspace, offer_.workspaceSize, stream.native());
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    check_cublas(status, "multiplying");
    rest.skip(d.adds(), d.fusion == Fusion::Relu);
    check(launch(rest, stream.native()), "starting a kernel");
    return true;
  }

 private:
  cublasLtHandle_t handle_;
  std::shared_ptr<GemmDescriptors> descriptors_;
  cublasLtMatmulHeuristicResult_t offer_;
};

}  // namespace

Cublas::Cublas() { check_cublas(cublasLtCreate(handle_.place()), "starting"); }

Algorithms Cublas::algorithms(const Gemm& gemm, bool fuses_relu, size_t most_workspace) const {
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference;
  check_cublas(cublasLtMatmulPreferenceCreate(preference.place()), kDescribing);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check_cublas(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value),
                 kDescribing);
  };
  // The other schemes add partial sums in the result's type.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto attribute :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    prefer(attribute, uint32_t{64});
  }

  Algorithms algorithms;
  // Returns whether cuBLASLt offers any.
  const auto ask = [&](Fusion fusion) {
    // Twice the workspace that NVIDIA recommends for Hopper.
    constexpr size_t kAmple = size_t{64} << 20;
    const auto d = std::make_shared<GemmDescriptors>(gemm, fusion);
    if (d->staged_bytes() > most_workspace) return false;
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
           uint64_t{std::min(kAmple, most_workspace - d->staged_bytes())});
    std::array<cublasLtMatmulHeuristicResult_t, 8> offers{};
    int count = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle_, d->operation, d->b, d->a, d->result, d->result,
                                       preference, offers.size(), offers.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    check_cublas(status, "choosing an algorithm");
    const size_t before = algorithms.size();
    for (int i = 0; i < count; ++i) {
      if (offers[i].state != CUBLAS_STATUS_SUCCESS) continue;
      algorithms.push_back(std::make_unique<CublasAlgorithm>(handle_, d, offers[i]));
    }
    return algorithms.size() > before;
  };
  if (fuses_relu) {
    ask(Fusion::Relu);
    return algorithms;
  }
  if (gemm.padded_columns != 0) ask(Fusion::Padded);
  if (!ask(Fusion::Addends)) ask(Fusion::None);
  return algorithms;
}

}  // namespace ferrule::cuda
