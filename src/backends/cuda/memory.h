// Memory on a device: weights, and blocks that are used again.
#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "backends/cuda/device.h"
#include "graph/constant.h"

namespace ferrule::cuda {

/// A tensor converted or rearranged, as a library wants it.
struct Form {
  /// Tells the forms of one tensor apart.
  std::string name;
  DataType type;
  size_t bytes;
  /// Makes it, once it is given the two Refs.
  Copy copy;
};

/// The device's copies of constants, each of which lasts as long as its constant. Thread-safe.
class Weights {
 public:
  /// On first use, uploads it through `stream` and waits. With no form it stays as it is.
  Ref get(const ir::ConstantPtr& constant, const Form* form, Device& device, Stream& stream);

 private:
  struct Entry {
    std::weak_ptr<const ir::Constant> source;
    std::shared_ptr<void> memory;
  };

  std::mutex mutex_;
  std::map<std::pair<const ir::Constant*, std::string>, Entry> entries_;
};

/// Hands a block out again once nothing refers to it, as CUDA's own allocations are slow and wait
/// for the device.
class Recycler {
 public:
  using Allocate = std::function<std::shared_ptr<void>(size_t)>;
  explicit Recycler(Allocate allocate) : allocate_(std::move(allocate)) {}

  std::shared_ptr<void> take(size_t bytes);
  /// From now on no block is freed, because a CUDA graph may hold its address.
  void keep_all() { keeps_all_ = true; }

 private:
  Allocate allocate_;
  std::multimap<size_t, std::shared_ptr<void>> blocks_;
  bool keeps_all_ = false;
};

}  // namespace ferrule::cuda
