// Tensors on their way between a caller, the host and a device.
#pragma once

#include "backends/cuda/gpu.h"

namespace ferrule::cuda {

/// Copies on one stream. Pageable inputs and outputs go through pinned blocks, which are used again
/// from run to run, so that copying them never waits for the device. In a caller's capture, every
/// copy becomes a node of the graph, so that each launch of it reads the memory anew.
class Transfers {
 public:
  Transfers(Device& device, Stream& stream);

  /// `waits` tells whether the run will end with complete().
  void begin(bool waits);
  /// After the stream has been waited for: hands the outputs over.
  void complete();

  /// Device memory. Whatever takes it next comes later on the stream.
  std::shared_ptr<void> take(size_t bytes) { return on_device_.take(bytes); }

  /// From a caller's tensor in either memory.
  void take_input(const Tensor& from, void* to);
  /// To a caller's tensor in either memory, widening the elements if they are stored narrow.
  void give_output(const Ref& from, Tensor& to);
  /// The same for a value that the host has: a constant, an input, or a result of the CPU's.
  void give_from_host(const Tensor& from, Tensor& to);
  /// give_output() to the executor's own host tensor, which has them once the stream is waited for.
  void download(const Ref& from, Tensor& to);

 private:
  struct Staged {
    std::shared_ptr<void> block;
    void* to;
    size_t bytes;
  };

  /// Where the elements lie in the tensor's type: `spare` or a temporary block, unless they do so.
  const void* widened(const Ref& from, const Tensor& like, void* spare);

  Device& device_;
  Stream& stream_;
  Recycler on_device_;
  /// Pinned blocks that the host writes at once, while earlier runs may still be under way.
  Recycler for_inputs_;
  /// Pinned blocks that are written in the stream's order.
  Recycler for_stream_;
  std::vector<std::shared_ptr<void>> inputs_;
  std::vector<Staged> outputs_;
  bool waits_ = true;
};

}  // namespace ferrule::cuda
