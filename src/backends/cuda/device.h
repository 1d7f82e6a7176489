// The line between Ferrule and its CUDA plug-in, which alone needs NVIDIA's headers and libraries.
// The plug-in knows nothing of graphs. Both sides come from one build, and failures are Errors.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "backends/cuda/algorithm.h"
#include "backends/cuda/work.h"
#include "base/function_ref.h"

namespace ferrule::cuda {

/// An instantiated CUDA graph.
class CudaGraph {
 public:
  virtual ~CudaGraph() = default;
};

/// One caller's queue of work, for one thread at a time. Work goes between begin() and end().
class Stream {
 public:
  virtual ~Stream() = default;

  /// Queues on a caller's cudaStream_t, or else on a stream of its own that keeps order with CUDA's
  /// default one. Either way, what follows comes after all that was queued before.
  virtual void begin(std::optional<void*> native) = 0;
  virtual void end() noexcept = 0;
  /// Whether the stream given to begin() is being captured. Then nothing may wait for it, and
  /// keeping order with other work is up to whoever launches the graph.
  virtual bool is_captured() const = 0;
  /// Returns when all that was queued is done. It may also be called after end().
  virtual void wait() = 0;

  /// Between any two kinds of memory. Pageable memory that is read is free again on return.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  /// A copy within the host's memory, in its turn.
  virtual void copy_on_host(void* to, const void* from, size_t bytes) = 0;
  /// wait_for_mark() returns once the work before the latest mark() is done.
  virtual void mark() = 0;
  virtual void wait_for_mark() = 0;

  virtual void launch(const Work& work) = 0;
  /// Keeps what `launches` queues, without running it. It throws if that fails, as it does when
  /// another thread waits for the whole device meanwhile, and the stream stays usable.
  virtual std::unique_ptr<CudaGraph> capture(FunctionRef<void()> launches) = 0;
  virtual void replay(const CudaGraph& graph) = 0;
  /// The least seconds, of a few tries, that the device takes over what `launches` queues.
  virtual double time(FunctionRef<void()> launches) = 0;
};

/// One card. Thread-safe. It outlives its streams and algorithms, though not its memory.
class Device {
 public:
  enum class Place : uint8_t { Pageable, Pinned, ThisDevice, OtherDevice };

  virtual ~Device() = default;

  /// All that a choice of algorithm depends on: the card, and the libraries' versions.
  virtual std::string description() const = 0;
  virtual std::unique_ptr<Stream> make_stream() = 0;
  /// Whether a caller's cudaStream_t is being captured into a graph.
  virtual bool is_captured(void* stream) const = 0;

  /// Aligned to 256 bytes. They throw a Limit error if there is too little.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  virtual std::shared_ptr<void> allocate_pinned(size_t bytes) = 0;
  virtual size_t free_bytes() const = 0;
  virtual Place place_of(const void* address) const = 0;

  /// What a provider offers, best first and always in one order; possibly nothing.
  virtual Algorithms algorithms(const Problem& problem, Provider provider,
                                size_t most_workspace) = 0;
};

/// The plug-in's one entry. The caller owns the device.
using OpenDevice = Device*(int card, int version);
constexpr const char* kOpenDeviceName = "ferrule_open_cuda_device";
/// Goes up with every change to this file or to those that it includes.
constexpr int kPluginVersion = 4;

}  // namespace ferrule::cuda
