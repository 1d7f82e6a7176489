// Products through cuBLASLt. Its matrices are column-major, so each row-major one is its own
// transpose there, and y = a b is asked for as y' = b' a'.
#include <array>

#include "cuda/plugin/libraries.h"

namespace ferrule::cuda {
namespace {

void check_cublas(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(
      status == CUBLAS_STATUS_ALLOC_FAILED ? Error::Kind::Limit : Error::Kind::Device,
      std::string("cuBLASLt failed while ") + doing + ": " + cublasLtGetStatusString(status));
}

constexpr const char* kDescribing = "describing a product";

cudaDataType_t cublas_type(DataType type) {
  return type == DataType::Float16    ? CUDA_R_16F
         : type == DataType::BFloat16 ? CUDA_R_16BF
                                      : CUDA_R_32F;
}

struct ProductDescriptors {
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  ProductDescriptors(const Product& product, bool fuses)
      : arithmetic(product.arithmetic), fuses(fuses) {
    const auto describe = [&](Layout& layout, int64_t rows, int64_t columns, int64_t step) {
      check_cublas(cublasLtMatrixLayoutCreate(layout.place(), cublas_type(arithmetic.type), rows,
                                              columns, rows),
                   kDescribing);
      if (product.batch == 1) return;
      const auto batch = static_cast<int32_t>(product.batch);
      check_cublas(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                                    &batch, sizeof batch),
                   kDescribing);
      check_cublas(cublasLtMatrixLayoutSetAttribute(
                       layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &step, sizeof step),
                   kDescribing);
    };
    if (product.b_is_transposed) {
      describe(b, product.depth, product.columns, product.b_step);
    } else {
      describe(b, product.columns, product.depth, product.b_step);
    }
    describe(a, product.depth, product.rows, product.a_step);
    describe(result, product.columns, product.rows, product.rows * product.columns);

    const cublasComputeType_t compute =
        arithmetic.allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    check_cublas(cublasLtMatmulDescCreate(operation.place(), compute, CUDA_R_32F), kDescribing);
    set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, product.b_is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (fuses && arithmetic.has_bias) {
      set<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    }
  }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) const {
    check_cublas(cublasLtMatmulDescSetAttribute(operation, attribute,
                                                static_cast<const void*>(&value), sizeof(T)),
                 kDescribing);
  }

  Arithmetic arithmetic;
  bool fuses;
  Layout a;
  Layout b;
  Layout result;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
};

class CublasAlgorithm final : public Algorithm {
 public:
  CublasAlgorithm(cublasLtHandle_t handle, std::shared_ptr<ProductDescriptors> product,
                  const cublasLtMatmulHeuristicResult_t& offer)
      : handle_(handle), product_(std::move(product)), algorithm_(offer.algo) {
    workspace_bytes = offer.workspaceSize;
  }

  bool run(Stream& any_stream, const Operands& operands) override {
    const auto& stream = static_cast<CudaStream&>(any_stream);
    const OnCard on(stream.card());
    const ProductDescriptors& p = *product_;
    if (p.fuses && p.arithmetic.has_bias) p.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands.bias);
    const bool adds = p.fuses && p.arithmetic.has_addend;
    const float alpha = 1;
    const float beta = adds ? 1 : 0;
    check_cublas(
        cublasLtMatmul(handle_, p.operation, &alpha, operands.b, p.b, operands.a, p.a, &beta,
                       adds ? operands.addend : operands.result, p.result, operands.result,
                       p.result, &algorithm_, operands.workspace, workspace_bytes, stream.native()),
        "multiplying");
    return p.fuses;
  }

 private:
  cublasLtHandle_t handle_;
  std::shared_ptr<ProductDescriptors> product_;
  cublasLtMatmulAlgo_t algorithm_;
};

}  // namespace

Cublas::Cublas() { check_cublas(cublasLtCreate(handle_.place()), "starting"); }

Algorithms Cublas::algorithms(const Product& product, size_t most_workspace) const {
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference;
  check_cublas(cublasLtMatmulPreferenceCreate(preference.place()), kDescribing);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check_cublas(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value),
                 kDescribing);
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{most_workspace});
  // The other schemes add partial sums in the result's type.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto attribute :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    prefer(attribute, uint32_t{64});
  }

  Algorithms algorithms;
  for (const bool fuses : {true, false}) {
    const auto p = std::make_shared<ProductDescriptors>(product, fuses);
    std::array<cublasLtMatmulHeuristicResult_t, 8> offers{};
    int count = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle_, p->operation, p->b, p->a, p->result, p->result,
                                       preference, offers.size(), offers.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) continue;
    check_cublas(status, "choosing an algorithm");
    for (int i = 0; i < count; ++i) {
      if (offers[i].state != CUBLAS_STATUS_SUCCESS) continue;
      algorithms.push_back(std::make_unique<CublasAlgorithm>(handle_, p, offers[i]));
    }
    if (!algorithms.empty()) break;
  }
  return algorithms;
}

}  // namespace ferrule::cuda
