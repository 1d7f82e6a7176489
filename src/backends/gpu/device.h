// The interface that a GPU back end implements: a device and its streams. It knows nothing of
// graphs, and links to nothing, so a plug-in can implement it. Failures are thrown as Errors.
//
// Methods with a default are for features that not every GPU API has.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <optional>
#include <string>

#include "backends/gpu/geometry.h"
#include "base/function_ref.h"
#include "base/sampling.h"
#include "ferrule/tensor.h"

namespace ferrule::gpu {

/// An allocation on a device. A `Buffer*` is an opaque handle that only the back end interprets.
/// The type is never defined, so pointer arithmetic on a handle does not compile.
struct Buffer;

/// A position in device memory: a buffer and an offset in bytes.
struct Address {
  Buffer* buffer = nullptr;
  size_t offset = 0;

  Address operator+(size_t bytes) const { return {buffer, offset + bytes}; }
  bool operator==(const Address&) const = default;
};

/// The data of a device tensor is the handle of its buffer.
inline Address address_of(const Tensor& tensor) {
  return {static_cast<Buffer*>(const_cast<void*>(tensor.raw_data()))};
}

/// Elements in device memory. The buffer is null for an operand that is omitted.
struct Ref {
  Address address;
  DataType type = DataType::Undefined;
};

/// Turns a picture into a model's input, as base/sampling.h describes.
struct PictureSampling {
  /// Its pointers are ignored. The three members after it take their place.
  Sampling sampling;
  Address planes[3];
  Address columns;
  Address rows;
  Ref result;  ///< Floats, or uint8.
  int32_t height;
  int32_t width;
  bool is_channels_last;
};

/// Launches that were captured once and can be queued again as a unit, such as a CUDA graph.
class CapturedGraph {
 public:
  virtual ~CapturedGraph() = default;
};

/// An ordered queue of work, for one thread at a time. Work is queued between begin() and end().
class Stream {
 public:
  virtual ~Stream() = default;

  /// `native` is a caller's own stream, such as a cudaStream_t, on which to queue the work. With or
  /// without one, the work runs after everything that this Stream queued before.
  virtual void begin(std::optional<void*> native) = 0;
  virtual void end() noexcept = 0;
  /// Returns when all queued work is done. It may also be called after end().
  virtual void wait() = 0;
  /// Makes the results of the queued work visible to all that other streams queue afterwards.
  virtual void publish() { wait(); }

  /// Unless `from` is pinned memory, it may be reused as soon as this returns.
  virtual void upload(Address to, const void* from, size_t bytes) = 0;
  /// `to` has the data after the next wait().
  virtual void download(void* to, Address from, size_t bytes) = 0;
  virtual void copy(Address to, Address from, size_t bytes) = 0;
  /// Runs a strided copy, which may also pad, and convert between types of float.
  virtual void rearrange(const Copy& copy, const Ref& from, const Ref& to) = 0;
  virtual void sample_picture(const PictureSampling& task) = 0;

  /// The device's time in seconds for what `launches` queues: the least of a few tries.
  virtual double time(FunctionRef<void()> launches) = 0;

  /// Whether a kernel has reported an index out of range so far. Does not wait.
  virtual bool has_fault() const { return false; }
  /// Returns that fault and clears it. Call it after wait().
  virtual Fault take_fault() { return {}; }

  /// Captures what `launches` queues, without running it. Returns null if the API cannot do so. If
  /// the capture fails, it throws and the stream stays usable.
  virtual std::unique_ptr<CapturedGraph> capture(FunctionRef<void()> /*launches*/) {
    return nullptr;
  }
  virtual void replay(const CapturedGraph& /*graph*/) {}

  /// Whether the caller is capturing the stream that was given to begin(). Nothing may then wait
  /// for the stream, and whoever launches the caller's graph must order it with other work.
  virtual bool is_captured() const { return false; }
  /// Copies within host memory, once the work queued before it is done.
  virtual void copy_on_host(void* to, const void* from, size_t bytes) {
    wait();
    std::memcpy(to, from, bytes);
  }
  /// wait_for_mark() returns once the work queued before the latest mark() is done.
  virtual void mark() {}
  virtual void wait_for_mark() { wait(); }
};

/// One GPU. Thread-safe. It must outlive its streams, but its buffers may outlive it.
class Device {
 public:
  virtual ~Device() = default;

  /// Everything that the choice of an algorithm depends on, such as the GPU's model and the
  /// libraries' versions.
  virtual std::string description() const = 0;
  virtual std::unique_ptr<Stream> make_stream() = 0;

  /// Throws a Limit error if the device has too little memory. Work that is already queued can
  /// still use a buffer after its last reference is dropped.
  virtual std::shared_ptr<Buffer> allocate(size_t bytes) = 0;
  virtual size_t free_bytes() const = 0;

  /// Whether one launch may not both read and write a buffer, even at different offsets. Tensors
  /// that are needed at the same time then get separate buffers.
  virtual bool needs_separate_buffers() const { return false; }
  /// Whether kernels can use a caller's buffer without a copy, which may depend on its alignment.
  virtual bool can_use_in_place(const Buffer* /*buffer*/) const { return true; }
  /// Whether a transfer to or from this host memory would wait for the device, unless it were
  /// staged through pinned memory.
  virtual bool needs_staging(const void* /*host*/) const { return false; }
  /// Host memory that the device transfers asynchronously.
  virtual std::shared_ptr<void> allocate_pinned(size_t bytes) {
    return std::make_unique<std::byte[]>(bytes);
  }
};

/// Queues a copy between two tensors of the same size, of which at least one is on the device.
inline void copy_tensor(Stream& stream, const Tensor& from, Tensor& to) {
  if (!from.is_on_device()) return stream.upload(address_of(to), from.raw_data(), to.byte_size());
  if (!to.is_on_device()) return stream.download(to.raw_data(), address_of(from), to.byte_size());
  stream.copy(address_of(to), address_of(from), to.byte_size());
}

}  // namespace ferrule::gpu
