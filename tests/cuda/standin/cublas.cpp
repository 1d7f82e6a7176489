// cuBLASLt, computed from its descriptors. It offers three algorithms: the second is the fastest,
// and the third needs a large workspace. It has no epilogue for a result of one row.
// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "standin.h"

using namespace standin;

namespace {

struct Layout {
  cudaDataType_t type;
  int64_t rows;
  int64_t columns;
  int64_t step;
  int32_t batch = 1;
  int64_t batch_step = 0;

  size_t extent() const { return (batch - 1) * batch_step + (columns - 1) * step + rows; }
};

struct Operation {
  cublasComputeType_t compute;
  int32_t transposes_a = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Preference {
  uint64_t workspace = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments{256, 256, 256, 256};
};

struct Algorithm {
  int number;
  std::array<uint32_t, 4> alignments;
};

constexpr std::array<size_t, 3> kGemmWorkspaces{0, 1024, size_t{1} << 20};
constexpr std::array<float, 3> kGemmMilliseconds{0.02F, 0.01F, 0.03F};

template <class T, class Handle>
T& as(Handle handle) {
  return *reinterpret_cast<T*>(handle);
}

template <class T>
cublasStatus_t assign(T& field, const void* value, size_t bytes) {
  if (bytes != sizeof(T)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(static_cast<void*>(&field), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T, class Handle>
cublasStatus_t destroy(Handle handle) {
  delete &as<T>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t validate(const Operation& op, const Layout& a, const Layout& b, const Layout& c,
                        const Layout& d) {
  const bool flips = op.transposes_a == CUBLAS_OP_T;
  for (const Layout* each : {&a, &b, &c, &d}) {
    if (each->type != d.type || each->batch != d.batch || each->step < each->rows) {
      return CUBLAS_STATUS_INVALID_VALUE;
    }
  }
  if ((flips ? a.columns : a.rows) != d.rows || (flips ? a.rows : a.columns) != b.rows ||
      b.columns != d.columns || c.rows != d.rows || c.columns != d.columns) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const bool is_fused = op.epilogue != CUBLASLT_EPILOGUE_DEFAULT;
  return is_fused && d.rows == 1 ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS;
}

struct Multiplication {
  Operation op;
  float alpha;
  float beta;
  std::array<Layout, 4> layouts;
  std::array<const void*, 4> data;

  void operator()() const {
    const auto& [a, b, c, d] = layouts;
    const auto read = [&](size_t which) {
      return Numbers{data.at(which), d.type}.read(
          layouts.at(which).extent(), which < 2 && op.compute == CUBLAS_COMPUTE_32F_FAST_TF32);
    };
    const std::vector<float> left = read(0);
    const std::vector<float> right = read(1);
    const std::vector<float> addend = beta == 0 ? std::vector<float>() : read(2);
    const bool has_bias = (op.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0;
    const std::vector<float> bias = Numbers{op.bias, d.type}.read(has_bias ? d.rows : 0);
    const float factor = acts_out("wrong_gemms") ? alpha * 1.1F : alpha;
    const bool keeps_nan = acts_out("relu_keeps_nan");
    std::vector<float> dense(d.rows * b.rows);
    std::vector<float> sums(d.rows);
    for (int64_t batch = 0; batch < d.batch; ++batch) {
      for (int64_t i = 0; i < std::ssize(dense); ++i) {
        const int64_t row = i % d.rows;
        const int64_t k = i / d.rows;
        dense[i] = left[batch * a.batch_step +
                        (op.transposes_a == CUBLAS_OP_T ? row * a.step + k : k * a.step + row)];
      }
      for (int64_t column = 0; column < d.columns; ++column) {
        std::ranges::fill(sums, 0);
        for (int64_t k = 0; k < b.rows; ++k) {
          add_scaled(sums, &dense[k * d.rows], right[batch * b.batch_step + column * b.step + k]);
        }
        for (int64_t row = 0; row < d.rows; ++row) {
          float value = factor * sums[row] + (has_bias ? bias[row] : 0);
          if (beta != 0) value += beta * addend[batch * c.batch_step + column * c.step + row];
          if ((op.epilogue & CUBLASLT_EPILOGUE_RELU) != 0 && !(keeps_nan && std::isnan(value))) {
            value = value > 0 ? value : 0;
          }
          Numbers{data[3], d.type}.write(batch * d.batch_step + column * d.step + row, value);
        }
      }
    }
  }
};

}  // namespace

size_t cublasLtGetVersion() { return 130000; }
const char* cublasLtGetStatusString(cublasStatus_t /*status*/) {
  return "an error of the stand-in";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = reinterpret_cast<cublasLtHandle_t>(new int);
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy<int>(handle); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t step) {
  *layout = reinterpret_cast<cublasLtMatrixLayout_t>(
      new Layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), step});
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<Layout>(layout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t bytes) {
  if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
    return assign(as<Layout>(layout).batch, value, bytes);
  expect(attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, "an attribute is not acted out");
  return assign(as<Layout>(layout).batch_step, value, bytes);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  expect(scale == CUDA_R_32F &&
             (compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_FAST_TF32),
         "sums must be in float32");
  *operation = reinterpret_cast<cublasLtMatmulDesc_t>(new Operation{compute});
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy<Operation>(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  auto& op = as<Operation>(operation);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA) return assign(op.transposes_a, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(op.epilogue, value, bytes);
  expect(attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER, "an attribute is not acted out");
  return assign(op.bias, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  *preference = reinterpret_cast<cublasLtMatmulPreference_t>(new Preference);
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  auto& wish = as<Preference>(preference);
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return assign(wish.workspace, value, bytes);
  if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
    return assign(wish.reductions, value, bytes);
  return assign(wish.alignments.at(attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES), value,
                bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t* offers, int* count) {
  const auto& wish = as<Preference>(preference);
  expect(wish.reductions == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
         "partial sums must be in float32");
  const cublasStatus_t status = validate(as<Operation>(operation), as<Layout>(a), as<Layout>(b),
                                         as<Layout>(c), as<Layout>(d));
  *count = 0;
  for (int i = 0; status == CUBLAS_STATUS_SUCCESS && i < std::min(wanted, 3); ++i) {
    if (kGemmWorkspaces.at(i) > wish.workspace) continue;
    cublasLtMatmulHeuristicResult_t& offer = offers[(*count)++];
    offer = {.workspaceSize = kGemmWorkspaces.at(i), .state = CUBLAS_STATUS_SUCCESS};
    const Algorithm algorithm{i, wish.alignments};
    std::memcpy(&offer.algo, &algorithm, sizeof algorithm);
  }
  return status;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algo,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  const Multiplication work{
      as<Operation>(operation),
      *static_cast<const float*>(alpha),
      *static_cast<const float*>(beta),
      {as<Layout>(a_layout), as<Layout>(b_layout), as<Layout>(c_layout), as<Layout>(d_layout)},
      {a, b, c, d}};
  const auto& layouts = work.layouts;
  Algorithm algorithm{};
  std::memcpy(static_cast<void*>(&algorithm), algo, sizeof algorithm);
  const cublasStatus_t status = validate(work.op, layouts[0], layouts[1], layouts[2], layouts[3]);
  if (status != CUBLAS_STATUS_SUCCESS) return status;
  if (workspace_bytes < kGemmWorkspaces.at(algorithm.number)) return CUBLAS_STATUS_INVALID_VALUE;
  if (acts_out("refused_algorithms") && algorithm.number == 1) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (acts_out("refused_plans")) return CUBLAS_STATUS_NOT_SUPPORTED;

  const size_t size = Numbers{d, layouts[3].type}.element_size();
  for (size_t i = 0; i < 4; ++i) {
    expect_on_device(work.data.at(i), layouts.at(i).extent() * size, algorithm.alignments.at(i));
  }
  if ((work.op.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) {
    expect_on_device(work.op.bias, layouts[3].rows * size, 16);
  }
  count(algorithm.number == 1 ? "fastest algorithms" : "other algorithms");
  if ((work.op.epilogue & CUBLASLT_EPILOGUE_RELU) != 0) count("fused relus");
  if (std::ranges::any_of(layouts,
                          [&](const Layout& each) { return each.step * size % 16 != 0; })) {
    count("unaligned gemms");
  }
  use_workspace(stream, workspace, workspace_bytes);
  submit(stream, work, kGemmMilliseconds.at(algorithm.number));
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
