// Convolutions through cuDNN.
#include <array>
#include <utility>

#include "cuda/plugin/libraries.h"

namespace ferrule::cuda {
namespace {

/// cuDNN 9 has a range of statuses for each kind of failure.
bool is_unsupported(cudnnStatus_t status) {
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
}

void check_cudnn(cudnnStatus_t status, const char* doing = "describing a convolution") {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw Error(status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ? Error::Kind::Limit
                                                                             : Error::Kind::Device,
              std::string("cuDNN failed while ") + doing + ": " + cudnnGetErrorString(status));
}

cudnnHandle_t started(CudnnHandle& handle) {
  if (handle == nullptr) check_cudnn(cudnnCreate(handle.place()), "starting");
  return handle;
}

bool is_strict(const Arithmetic& arithmetic) {
  return arithmetic.type == DataType::Float32 && !arithmetic.allows_tf32;
}

struct ConvolutionDescriptors {
  using Image = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

  explicit ConvolutionDescriptors(const Convolution& problem) : arithmetic(problem.arithmetic) {
    const Window& w = problem.window;
    const cudnnDataType_t type = arithmetic.type == DataType::Float16    ? CUDNN_DATA_HALF
                                 : arithmetic.type == DataType::BFloat16 ? CUDNN_DATA_BFLOAT16
                                                                         : CUDNN_DATA_FLOAT;
    // Sizes are given channels-first, whatever the layout.
    const auto describe = [&](Image& image, int count, int channels, int height, int width) {
      check_cudnn(cudnnCreateTensorDescriptor(image.place()));
      check_cudnn(cudnnSetTensor4dDescriptor(image, CUDNN_TENSOR_NHWC, type, count, channels,
                                             height, width));
    };
    describe(x, w.images, w.channels, w.input[0], w.input[1]);
    describe(y, w.images, problem.filters, w.output[0], w.output[1]);
    describe(bias, 1, problem.filters, 1, 1);
    check_cudnn(cudnnCreateFilterDescriptor(filters.place()));
    check_cudnn(cudnnSetFilter4dDescriptor(filters, type, CUDNN_TENSOR_NHWC, problem.filters,
                                           w.channels / problem.groups, w.kernel[0], w.kernel[1]));

    check_cudnn(cudnnCreateConvolutionDescriptor(convolution.place()));
    check_cudnn(cudnnSetConvolution2dDescriptor(
        convolution, w.pads_begin[0], w.pads_begin[1], w.strides[0], w.strides[1], w.dilations[0],
        w.dilations[1], CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    check_cudnn(cudnnSetConvolutionGroupCount(convolution, problem.groups));
    // Every other kind of arithmetic lets float32 be rounded to TF32.
    check_cudnn(cudnnSetConvolutionMathType(
        convolution, is_strict(arithmetic) ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH));

    check_cudnn(cudnnCreateActivationDescriptor(activation.place()));
    check_cudnn(cudnnSetActivationDescriptor(activation, CUDNN_ACTIVATION_IDENTITY,
                                             CUDNN_NOT_PROPAGATE_NAN, 0));
  }

  Arithmetic arithmetic;
  Image x;
  Image y;
  Image bias;
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> filters;
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> convolution;
  Owned<cudnnActivationDescriptor_t, cudnnDestroyActivationDescriptor> activation;
};

class CudnnAlgorithm final : public Algorithm {
 public:
  CudnnAlgorithm(std::shared_ptr<const ConvolutionDescriptors> problem,
                 cudnnConvolutionFwdAlgo_t algorithm, size_t workspace)
      : problem_(std::move(problem)),
        algorithm_(algorithm),
        // The fused call needs a bias, and only this algorithm can do without a ReLU.
        fuses_(problem_->arithmetic.has_bias &&
               algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM) {
    workspace_bytes = workspace;
  }

  bool run(Stream& any_stream, const Operands& operands) override {
    auto& stream = static_cast<CudaStream&>(any_stream);
    const OnCard on(stream.card());
    cudnnHandle_t handle = started(stream.cudnn());
    check_cudnn(cudnnSetStream(handle, stream.native()), "taking the stream");
    const ConvolutionDescriptors& p = *problem_;
    const float one = 1;
    const float zero = 0;
    if (fuses_) {
      const bool adds = p.arithmetic.has_addend;
      const cudnnStatus_t status = cudnnConvolutionBiasActivationForward(
          handle, &one, p.x, operands.a, p.filters, operands.b, p.convolution, algorithm_,
          operands.workspace, workspace_bytes, adds ? &one : &zero, p.y,
          adds ? operands.addend : operands.result, p.bias, operands.bias, p.activation, p.y,
          operands.result);
      // Nothing but trying it tells whether the fused call takes a case, and whether the
      // plain call's workspace is enough for it.
      fuses_ = !is_unsupported(status) && CUDNN_STATUS_CATEGORY(status) != CUDNN_STATUS_BAD_PARAM;
      if (fuses_) {
        check_cudnn(status, "convolving");
        return true;
      }
    }
    check_cudnn(cudnnConvolutionForward(handle, &one, p.x, operands.a, p.filters, operands.b,
                                        p.convolution, algorithm_, operands.workspace,
                                        workspace_bytes, &zero, p.y, operands.result),
                "convolving");
    return false;
  }

 private:
  std::shared_ptr<const ConvolutionDescriptors> problem_;
  cudnnConvolutionFwdAlgo_t algorithm_;
  bool fuses_;
};

/// Those that sum products directly. Winograd's and Fourier's transforms would let a NaN or a huge
/// pixel spoil outputs whose windows do not hold it.
bool is_direct(cudnnConvolutionFwdAlgo_t algorithm) {
  return algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM ||
         algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM ||
         algorithm == CUDNN_CONVOLUTION_FWD_ALGO_GEMM;
}

}  // namespace

Algorithms Cudnn::algorithms(const Convolution& convolution, size_t most_workspace) {
  const auto p = std::make_shared<const ConvolutionDescriptors>(convolution);
  const std::lock_guard lock(mutex_);
  // It may offer each algorithm with and without tensor cores.
  std::array<cudnnConvolutionFwdAlgoPerf_t, size_t{2} * CUDNN_CONVOLUTION_FWD_ALGO_COUNT> offers{};
  int count = 0;
  const cudnnStatus_t status =
      cudnnGetConvolutionForwardAlgorithm_v7(started(handle_), p->x, p->filters, p->convolution,
                                             p->y, offers.size(), &count, offers.data());
  if (is_unsupported(status)) return {};
  check_cudnn(status, "choosing an algorithm");

  Algorithms algorithms;
  std::array<bool, CUDNN_CONVOLUTION_FWD_ALGO_COUNT> is_seen{};
  for (int i = 0; i < count; ++i) {
    const cudnnConvolutionFwdAlgo_t algorithm = offers[i].algo;
    if (offers[i].status != CUDNN_STATUS_SUCCESS || std::exchange(is_seen.at(algorithm), true) ||
        !is_direct(algorithm)) {
      continue;
    }
    // The offer's own figure is for the arithmetic that it names, which may not be ours.
    size_t bytes = 0;
    if (cudnnGetConvolutionForwardWorkspaceSize(handle_, p->x, p->filters, p->convolution, p->y,
                                                algorithm, &bytes) == CUDNN_STATUS_SUCCESS &&
        bytes <= most_workspace) {
      algorithms.push_back(std::make_unique<CudnnAlgorithm>(p, algorithm, bytes));
    }
  }
  return algorithms;
}

}  // namespace ferrule::cuda
