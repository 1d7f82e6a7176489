// The interface between Ferrule and its CUDA plug-in, which alone needs NVIDIA's headers and
// libraries. It extends gpu::Device and gpu::Stream. Both sides must come from the same build.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cuda/algorithm.h"
#include "backends/cuda/work.h"
#include "backends/gpu/device.h"

namespace ferrule::cuda {

/// The handle of a CUDA buffer is its device pointer, so a caller's pointer is a buffer as it is.
inline gpu::Address wrap(void* pointer) { return {static_cast<gpu::Buffer*>(pointer)}; }

inline std::byte* pointer_to(gpu::Address address) {
  return reinterpret_cast<std::byte*>(address.buffer) + address.offset;
}

inline Ref resolve(const gpu::Ref& ref) { return {pointer_to(ref.address), ref.type}; }

/// Without a caller's cudaStream_t, work goes to a stream of its own that synchronises with CUDA's
/// default stream.
class Stream : public gpu::Stream {
 public:
  virtual void launch(const Work& work) = 0;
  /// Where kernels report a fault: pinned memory, which the host can read without waiting.
  virtual Fault* fault() = 0;
};

/// The stream must be one that a cuda::Device made.
inline Stream& as_cuda(gpu::Stream& stream) { return static_cast<Stream&>(stream); }

/// Its allocations are aligned to 256 bytes. It must outlive its algorithms.
class Device : public gpu::Device {
 public:
  enum class Place : uint8_t { Pageable, Pinned, ThisDevice, OtherDevice };

  virtual Place place_of(const void* pointer) const = 0;
  /// Whether a caller's cudaStream_t is being captured into a graph.
  virtual bool is_captured(void* stream) const = 0;
  /// The algorithms that a provider offers, best first and always in the same order. There may be
  /// none.
  virtual Algorithms algorithms(const Problem& problem, Provider provider,
                                size_t most_workspace) = 0;
};

/// The plug-in's only entry point. The caller owns the device.
using OpenDevice = Device*(int ordinal, int version);
constexpr const char* kOpenDeviceName = "ferrule_open_cuda_device";
/// Goes up with every change to this file or to those that it includes.
constexpr int kPluginVersion = 6;

}  // namespace ferrule::cuda
