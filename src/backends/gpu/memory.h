// Device memory: the weights, and pools of reusable blocks.
#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "backends/gpu/step.h"
#include "graph/constant.h"

namespace ferrule::gpu {

/// The device's copies of constants, each of which lasts as long as its constant. Thread-safe.
class Weights {
 public:
  /// The constant's copy in this layout, or unchanged if the layout is null. The first call uploads
  /// it through `stream`.
  Ref get(const ir::ConstantPtr& constant, const OperandLayout* layout, Device& device,
          Stream& stream);

 private:
  struct Entry {
    std::weak_ptr<const ir::Constant> source;
    std::shared_ptr<Buffer> memory;
  };

  std::mutex mutex_;
  std::map<std::pair<const ir::Constant*, std::string>, Entry> entries_;
};

/// Reuses a block once nothing else refers to it, because allocating device or pinned memory is
/// slow and may wait for the device.
class MemoryPool {
 public:
  using Allocate = std::function<std::shared_ptr<void>(size_t)>;
  explicit MemoryPool(Allocate allocate) : allocate_(std::move(allocate)) {}

  std::shared_ptr<void> take(size_t bytes);
  /// From now on no block is freed, because a captured graph may refer to it.
  void keep_all() { keeps_all_ = true; }

 private:
  Allocate allocate_;
  std::multimap<size_t, std::shared_ptr<void>> blocks_;
  bool keeps_all_ = false;
};

}  // namespace ferrule::gpu
