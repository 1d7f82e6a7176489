// Copies of tensors between a caller, the host and a device.
#pragma once

#include <memory>
#include <vector>

#include "backends/gpu/memory.h"

namespace ferrule::gpu {

/// Queues copies on one stream. Where the device needs it, pageable inputs and outputs are staged
/// through pinned blocks that are reused from run to run, so that copying never waits for the
/// device. While a caller captures the stream, every copy becomes a node of the caller's graph, so
/// that each launch of the graph reads the memory again.
class Transfers {
 public:
  Transfers(Device& device, Stream& stream);

  /// `waits` tells whether the run will end with complete().
  void begin(bool waits);
  /// Copies the staged outputs to the caller. The stream must have been waited for.
  void complete();

  /// A pooled buffer. It may be dropped while queued work still uses it, because its next user is
  /// queued later on the same stream.
  std::shared_ptr<Buffer> take(size_t bytes) {
    return std::static_pointer_cast<Buffer>(on_device_.take(bytes));
  }

  /// Copies a caller's tensor, on the host or the device, to `to`.
  void take_input(const Tensor& from, Address to);
  /// Copies to a caller's tensor on the host or the device, and converts elements that are stored
  /// in 16 bits.
  void give_output(const Ref& from, Tensor& to);
  /// Like give_output(), for a value on the host: a constant, an input, or a result of the CPU.
  void give_from_host(const Tensor& from, Tensor& to);
  /// Like give_output(), but to the executor's own host tensor, which has the data after the next
  /// wait.
  void download(const Ref& from, Tensor& to);

 private:
  struct Staged {
    std::shared_ptr<void> block;
    void* to;
    size_t bytes;
  };

  /// The address of the elements in the tensor's type: `from` itself, or a converted temporary.
  Address in_type_of(const Ref& from, const Tensor& like);

  Device& device_;
  Stream& stream_;
  MemoryPool on_device_;
  /// Pinned blocks that the host writes immediately, while earlier runs may still be in progress.
  MemoryPool for_inputs_;
  /// Pinned blocks that are written in the stream's order.
  MemoryPool for_stream_;
  std::vector<std::shared_ptr<void>> inputs_;
  std::vector<Staged> outputs_;
  bool waits_ = true;
};

}  // namespace ferrule::gpu
