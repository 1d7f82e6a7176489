// Opening a GPU, and allocating its memory.
#include "backends/cuda/plugin/libraries.h"
#include "base/memory.h"

namespace ferrule::cuda {
namespace {

std::string release_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

std::string megabytes(size_t bytes) {
  return std::to_string((bytes + (1 << 20) - 1) >> 20) + " MiB";
}

[[noreturn]] void unusable(const std::string& cause) {
  cudaGetLastError();
  throw Error(Error::Kind::Device, cause + ", or use the device \"cpu\"");
}

cudaDeviceProp properties_of(int ordinal) {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    unusable(
        "there is no NVIDIA driver on this machine. Install one (in a container, pass the GPU in)");
  }
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    unusable("the NVIDIA driver is for CUDA " + release_text(driver) + ", but CUDA " +
             release_text(CUDART_VERSION) + " is needed. Update the driver");
  }
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    unusable("the NVIDIA driver finds no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES");
  }
  check(status, "starting");
  if (ordinal >= count) {
    unusable("there is no GPU " + std::to_string(ordinal) +
             ": the last one is cuda:" + std::to_string(count - 1) + ". Choose one that is there");
  }
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal), "starting");
  if (properties.major < 8) {
    unusable(std::string("the ") + properties.name + " has compute capability " +
             std::to_string(properties.major) + "." + std::to_string(properties.minor) +
             ", but 8.0 is needed. Choose a newer GPU");
  }
  return properties;
}

/// Creates no CUDA context until it is used, so a program may open a device just to see whether it
/// works.
class CudaDevice final : public Device {
 public:
  CudaDevice(int ordinal, const cudaDeviceProp& properties)
      : ordinal_(ordinal), name_(properties.name) {}
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;
  ~CudaDevice() override {
    if (cublas_) closing_.emplace(ordinal_);
  }

  std::string description() const override {
    return name_ + ", cuBLASLt " + std::to_string(cublasLtGetVersion()) + ", cuDNN " +
           std::to_string(cudnnGetVersion());
  }

  std::unique_ptr<gpu::Stream> make_stream() override {
    return std::make_unique<CudaStream>(ordinal_);
  }

  bool is_captured(void* stream) const override {
    const DeviceGuard on(ordinal_);
    return is_being_captured(static_cast<cudaStream_t>(stream));
  }

  std::shared_ptr<gpu::Buffer> allocate(size_t bytes) override {
    const DeviceGuard on(ordinal_);
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      size_t free = 0;
      size_t total = 0;
      cudaMemGetInfo(&free, &total);
      throw Error(Error::Kind::Limit, "out of GPU memory: " + megabytes(bytes) +
                                          " more are needed, but " + megabytes(free) + " of the " +
                                          name_ + "'s " + megabytes(total) + " are free");
    }
    check(status, "allocating");
    // cudaFree waits for queued work, so no kernel loses memory that it is using.
    return {wrap(memory).buffer, [ordinal = ordinal_](void* owned) {
              const DeviceGuard on(ordinal);
              cudaFree(owned);
            }};
  }

  std::shared_ptr<void> allocate_pinned(size_t bytes) override {
    const DeviceGuard on(ordinal_);
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped),
          "allocating pinned memory");
    return {memory, [ordinal = ordinal_](void* owned) {
              const DeviceGuard on(ordinal);
              cudaFreeHost(owned);
            }};
  }

  size_t free_bytes() const override {
    const DeviceGuard on(ordinal_);
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "asking for its free memory");
    return free;
  }

  bool can_use_in_place(const gpu::Buffer* buffer) const override {
    return reinterpret_cast<uintptr_t>(buffer) % kAlignment == 0;
  }

  bool needs_staging(const void* host) const override { return place_of(host) == Place::Pageable; }

  Place place_of(const void* address) const override {
    const DeviceGuard on(ordinal_);
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, address), "looking at a tensor's memory");
    switch (attributes.type) {
      case cudaMemoryTypeUnregistered:
        return Place::Pageable;
      case cudaMemoryTypeHost:
        return Place::Pinned;
      case cudaMemoryTypeManaged:
        return Place::ThisDevice;
      default:
        return attributes.device == ordinal_ ? Place::ThisDevice : Place::OtherDevice;
    }
  }

  Algorithms algorithms(const Problem& problem, Provider provider, size_t most_workspace) override {
    const DeviceGuard on(ordinal_);
    std::call_once(libraries_started_, [&] { cublas_.emplace(); });
    if (provider == Provider::Own) return own_algorithms(problem, ordinal_, most_workspace);
    if (provider == Provider::Cudnn || provider == Provider::CudnnWithRelu) {
      return cudnn_.algorithms(problem, provider == Provider::CudnnWithRelu, most_workspace);
    }
    return cublas_->algorithms(std::get<Gemm>(problem), provider == Provider::CublasWithRelu,
                               most_workspace);
  }

 private:
  /// Declared first, so that the GPU stays current while the other members are destroyed.
  std::optional<DeviceGuard> closing_;
  int ordinal_;
  std::string name_;
  std::once_flag libraries_started_;
  std::optional<Cublas> cublas_;
  Cudnn cudnn_;
};

}  // namespace

extern "C" FERRULE_API Device* ferrule_open_cuda_device(int ordinal, int version) {
  if (version != kPluginVersion) {
    unusable("the CUDA plug-in is from another release of Ferrule. Install the two together");
  }
  const cudaDeviceProp properties = properties_of(ordinal);
  find_driver_calls();
  return new CudaDevice(ordinal, properties);
}

}  // namespace ferrule::cuda
