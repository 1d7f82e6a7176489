// Our problems in the terms of cuDNN's graph API, and the engines that its heuristics offer for
// them. Nothing here needs a GPU.
#pragma once

#include <cudnn.h>

#include <span>

#include "backends/cuda/algorithm.h"

namespace ferrule::cuda {

/// Throws a Device error unless it is a success. `doing` completes "cuDNN failed while".
void check_cudnn(cudnnStatus_t status, const char* doing);
/// Whether the status says that cuDNN does not take a case, rather than that something broke.
bool is_cudnn_refusal(cudnnStatus_t status);

/// A cuDNN descriptor. It keeps the descriptors that it refers to alive, and copies share it.
class CudnnDescriptor {
 public:
  explicit CudnnDescriptor(cudnnBackendDescriptorType_t type);

  CudnnDescriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                       int64_t count, const void* values);
  template <class T>
  CudnnDescriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                       T value) {
    return set(name, type, 1, static_cast<const void*>(&value));
  }
  CudnnDescriptor& set(cudnnBackendAttributeName_t name, const std::vector<int64_t>& numbers);
  CudnnDescriptor& link(cudnnBackendAttributeName_t name,
                        const std::vector<CudnnDescriptor>& others);

  /// False if cuDNN refuses it.
  [[nodiscard]] bool try_to_finalize();
  CudnnDescriptor finalized();

  cudnnBackendDescriptor_t get() const { return owned_.get(); }

 private:
  std::shared_ptr<void> owned_;
  std::vector<CudnnDescriptor> linked_;
};

/// The GPU that engines are for: that of a handle, or one that a DEVICEPROP descriptor describes.
using CudnnTarget = std::variant<cudnnHandle_t, CudnnDescriptor>;

/// A tensor's id is its position among Algorithm::Operands' inputs, or one of these.
constexpr int64_t kCudnnResult = 10;
constexpr int64_t kCudnnScale = 11;

struct CudnnEngine {
  CudnnDescriptor configuration;
  size_t workspace_bytes;
  bool uses_tensor_cores;
  bool compiles;
  /// Whether it adds the bias and the addend.
  bool adds = false;
};

/// Best first. Each is a direct convolution that accumulates in float32 and is deterministic.
using CudnnEngines = std::vector<CudnnEngine>;

/// With `fuses_relu`, which needs a bias, the engines also apply ReLU.
CudnnEngines cudnn_engines(const Convolution& conv, bool fuses_relu, const CudnnTarget& target);
CudnnEngines cudnn_engines(const Attention& attention, const CudnnTarget& target);

}  // namespace ferrule::cuda
