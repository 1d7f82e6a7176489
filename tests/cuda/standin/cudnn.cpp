// cuDNN's convolutions, computed from their descriptors. It offers two algorithms, of which the
// second is the faster and needs a workspace, and Winograd's, which must not be taken. Its fused
// call refuses dilation.
// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
#include <cudnn.h>

#include <algorithm>
#include <array>

#include "standin.h"

using namespace standin;

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

/// Sizes and strides are for the count, the channels, the height and the width.
struct cudnnTensorStruct {
  cudaDataType_t type;
  std::array<int64_t, 4> sizes;
  std::array<int64_t, 4> strides;

  size_t size() const { return sizes[0] * strides[0]; }
  int64_t at(int64_t n, int64_t c, int64_t h, int64_t w) const {
    return n * strides[0] + c * strides[1] + h * strides[2] + w * strides[3];
  }
};

struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
  std::array<int, 2> pads;
  std::array<int, 2> strides;
  std::array<int, 2> dilations;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

struct cudnnActivationStruct {
  cudnnActivationMode_t mode;
};

namespace {

constexpr cudnnConvolutionFwdAlgo_t kFaster = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
constexpr size_t kConvolutionWorkspace = 2048;

template <class T>
cudnnStatus_t create(T** made) {
  *made = new T{};
  return CUDNN_STATUS_SUCCESS;
}

template <class T>
cudnnStatus_t discard(T* made) {
  delete made;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t describe(cudnnTensorStruct& tensor, cudnnTensorFormat_t format, cudnnDataType_t type,
                       int64_t n, int64_t c, int64_t h, int64_t w) {
  if (std::min({n, c, h, w}) <= 0) return CUDNN_STATUS_BAD_PARAM;
  tensor.type = type == CUDNN_DATA_HALF       ? CUDA_R_16F
                : type == CUDNN_DATA_BFLOAT16 ? CUDA_R_16BF
                                              : CUDA_R_32F;
  tensor.sizes = {n, c, h, w};
  tensor.strides = format == CUDNN_TENSOR_NHWC ? std::array{h * w * c, int64_t{1}, w * c, c}
                                               : std::array{c * h * w, h * w, w, int64_t{1}};
  return CUDNN_STATUS_SUCCESS;
}

struct Convolving {
  cudnnTensorStruct x;
  cudnnTensorStruct w;
  cudnnConvolutionStruct conv;
  cudnnTensorStruct y;
  const void* input = nullptr;
  const void* filters = nullptr;
  const void* result = nullptr;
  float alpha = 1;
  float beta = 0;
  const void* addend = nullptr;
  const void* bias = nullptr;
  bool has_relu = false;

  bool is_valid() const {
    bool fits = x.type == w.type && x.type == y.type && x.sizes[0] == y.sizes[0] &&
                x.sizes[1] == w.sizes[1] * conv.groups && y.sizes[1] == w.sizes[0] &&
                w.sizes[0] % conv.groups == 0;
    for (size_t axis = 0; axis < 2; ++axis) {
      const int64_t room = x.sizes.at(axis + 2) + 2 * conv.pads.at(axis) -
                           ((w.sizes.at(axis + 2) - 1) * conv.dilations.at(axis) + 1);
      fits &= room >= 0 && y.sizes.at(axis + 2) == room / conv.strides.at(axis) + 1;
    }
    return fits;
  }

  cudnnStatus_t start(cudnnHandle_t handle, cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                      size_t workspace_bytes) const {
    expect(algorithm != CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD,
           "Winograd's algorithm was run, which lets a pixel spoil its neighbours");
    if (!is_valid() || (algorithm == kFaster && workspace_bytes < kConvolutionWorkspace)) {
      return CUDNN_STATUS_BAD_PARAM;
    }
    const size_t size = Numbers{input, x.type}.element_size();
    expect_on_device(input, x.size() * size, 16);
    expect_on_device(filters, w.size() * size, 16);
    expect_on_device(result, y.size() * size, 16);
    expect_on_device(addend, y.size() * size, 16);
    if (bias != nullptr) expect_on_device(bias, y.sizes[1] * size, 16);
    count(algorithm == kFaster ? "fastest algorithms" : "other algorithms");
    use_workspace(handle->stream, workspace, workspace_bytes);
    submit(handle->stream, *this, algorithm == kFaster ? 0.01F : 0.02F);
    return CUDNN_STATUS_SUCCESS;
  }

  void operator()() const {
    const bool as_tf32 = x.type == CUDA_R_32F && conv.math != CUDNN_FMA_MATH;
    const std::vector<float> image = Numbers{input, x.type}.read(x.size(), as_tf32);
    const std::vector<float> weights = by_tap(Numbers{filters, x.type}.read(w.size(), as_tf32));
    const std::vector<float> others = Numbers{addend, x.type}.read(beta == 0 ? 0 : y.size());
    const std::vector<float> shifts = Numbers{bias, x.type}.read(bias == nullptr ? 0 : y.sizes[1]);
    std::vector<float> sums(w.sizes[0] / conv.groups);
    for (int64_t i = 0; i < y.sizes[0] * y.sizes[2] * y.sizes[3] * conv.groups; ++i) {
      const int64_t group = i % conv.groups;
      const int64_t column = i / conv.groups % y.sizes[3];
      const int64_t row = i / conv.groups / y.sizes[3] % y.sizes[2];
      const int64_t n = i / conv.groups / y.sizes[3] / y.sizes[2];
      sum_window(image, weights, {n, group, row, column}, sums);
      for (int64_t k = 0; k < std::ssize(sums); ++k) {
        const int64_t filter = group * std::ssize(sums) + k;
        const int64_t at = y.at(n, filter, row, column);
        const float value = alpha * sums[k] + (beta == 0 ? 0 : beta * others[at]) +
                            (shifts.empty() ? 0 : shifts[filter]);
        Numbers{result, x.type}.write(at, !has_relu || value > 0 ? value : 0);
      }
    }
  }

  /// Height x width x channels x filters.
  std::vector<float> by_tap(const std::vector<float>& given) const {
    std::vector<float> ordered(given.size());
    for (int64_t i = 0; i < std::ssize(ordered); ++i) {
      const int64_t tap = i / w.sizes[0] / w.sizes[1];
      ordered[i] = given[w.at(i % w.sizes[0], i / w.sizes[0] % w.sizes[1], tap / w.sizes[3],
                              tap % w.sizes[3])];
    }
    return ordered;
  }

  void sum_window(const std::vector<float>& image, const std::vector<float>& weights,
                  const std::array<int64_t, 4>& place, std::vector<float>& sums) const {
    const auto [n, group, row, column] = place;
    std::ranges::fill(sums, 0);
    for (int64_t tap = 0; tap < w.sizes[2] * w.sizes[3]; ++tap) {
      const int64_t h = row * conv.strides[0] - conv.pads[0] + tap / w.sizes[3] * conv.dilations[0];
      const int64_t v =
          column * conv.strides[1] - conv.pads[1] + tap % w.sizes[3] * conv.dilations[1];
      if (h < 0 || h >= x.sizes[2] || v < 0 || v >= x.sizes[3]) continue;
      for (int64_t c = 0; c < w.sizes[1]; ++c) {
        add_scaled(sums, &weights[(tap * w.sizes[1] + c) * w.sizes[0] + group * std::ssize(sums)],
                   image[x.at(n, group * w.sizes[1] + c, h, v)]);
      }
    }
  }
};

float scalar(const void* pointer) { return *static_cast<const float*>(pointer); }

}  // namespace

size_t cudnnGetVersion() { return 90000; }
const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "an error of the stand-in"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  expect(!is_recording(), "cuDNN is started while a graph is recorded");
  return create(handle);
}
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return discard(handle); }
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* made) { return create(made); }
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t made) { return discard(made); }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* made) { return create(made); }
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t made) { return discard(made); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* made) {
  return create(made);
}
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t made) {
  return discard(made);
}
cudnnStatus_t cudnnCreateActivationDescriptor(cudnnActivationDescriptor_t* made) {
  return create(made);
}
cudnnStatus_t cudnnDestroyActivationDescriptor(cudnnActivationDescriptor_t made) {
  return discard(made);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  return describe(*tensor, format, type, n, c, h, w);
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filters, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return describe(*filters, format, type, k, c, h, w);
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t conv, int pad_h,
                                              int pad_w, int u, int v, int dilation_h,
                                              int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute) {
  expect(mode == CUDNN_CROSS_CORRELATION && compute == CUDNN_DATA_FLOAT,
         "filters must not be flipped, and sums must be in float32");
  if (std::min(pad_h, pad_w) < 0 || std::min({u, v, dilation_h, dilation_w}) <= 0)
    return CUDNN_STATUS_BAD_PARAM;
  *conv = {{pad_h, pad_w}, {u, v}, {dilation_h, dilation_w}};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t conv, int groups) {
  conv->groups = groups;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t conv, cudnnMathType_t math) {
  conv->math = math;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetActivationDescriptor(cudnnActivationDescriptor_t activation,
                                           cudnnActivationMode_t mode, cudnnNanPropagation_t,
                                           double) {
  activation->mode = mode;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, cudnnTensorDescriptor_t x,
                                                     cudnnFilterDescriptor_t w,
                                                     cudnnConvolutionDescriptor_t conv,
                                                     cudnnTensorDescriptor_t y, int wanted,
                                                     int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* offers) {
  if (!Convolving{*x, *w, *conv, *y}.is_valid() || wanted < 5) return CUDNN_STATUS_BAD_PARAM;
  offers[0] = {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, CUDNN_STATUS_SUCCESS};
  offers[1] = offers[2] = {kFaster, CUDNN_STATUS_SUCCESS};
  offers[3] = {CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, CUDNN_STATUS_NOT_SUPPORTED};
  offers[4] = {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, CUDNN_STATUS_SUCCESS};
  *count = 5;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t, cudnnConvolutionDescriptor_t,
    cudnnTensorDescriptor_t, cudnnConvolutionFwdAlgo_t algorithm, size_t* bytes) {
  *bytes = algorithm == kFaster ? kConvolutionWorkspace : 0;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x, const void* input,
                                      cudnnFilterDescriptor_t w, const void* filters,
                                      cudnnConvolutionDescriptor_t conv,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t workspace_bytes, const void* beta,
                                      cudnnTensorDescriptor_t y, void* result) {
  return Convolving{*x, *w, *conv, *y, input, filters, result, scalar(alpha), scalar(beta), result}
      .start(handle, algorithm, workspace, workspace_bytes);
}

cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x, const void* input,
    cudnnFilterDescriptor_t w, const void* filters, cudnnConvolutionDescriptor_t conv,
    cudnnConvolutionFwdAlgo_t algorithm, void* workspace, size_t workspace_bytes, const void* beta,
    cudnnTensorDescriptor_t z, const void* addend, cudnnTensorDescriptor_t b, const void* bias,
    cudnnActivationDescriptor_t activation, cudnnTensorDescriptor_t y, void* result) {
  const bool has_relu = activation->mode == CUDNN_ACTIVATION_RELU;
  expect(has_relu || (activation->mode == CUDNN_ACTIVATION_IDENTITY && algorithm == kFaster),
         "the fused call takes only relu, or the identity with IMPLICIT_PRECOMP_GEMM");
  if (bias == nullptr || addend == nullptr || z->strides != y->strides || z->sizes != y->sizes ||
      b->type != y->type || b->sizes != std::array<int64_t, 4>{1, y->sizes[1], 1, 1}) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  if (conv->dilations != std::array{1, 1}) return CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
  return Convolving{*x,           *w,     *conv, *y,      input, filters, result, scalar(alpha),
                    scalar(beta), addend, bias,  has_relu}
      .start(handle, algorithm, workspace, workspace_bytes);
}
// NOLINTEND(readability-identifier-naming)
