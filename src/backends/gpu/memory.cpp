#include "backends/gpu/memory.h"

#include <algorithm>
#include <bit>

namespace ferrule::gpu {

Ref Weights::get(const ir::ConstantPtr& constant, const OperandLayout* layout, Device& device,
                 Stream& stream) {
  const DataType type = layout == nullptr ? constant->type() : layout->type;
  if (constant->size() == 0) return {{}, type};
  const std::lock_guard lock(mutex_);
  const std::pair<const ir::Constant*, std::string> key(
      constant.get(), layout == nullptr ? "" : layout->name + " " + to_string(type));
  if (const auto found = entries_.find(key);
      found != entries_.end() && !found->second.source.expired()) {
    return {{found->second.memory.get()}, type};
  }
  std::erase_if(entries_, [](const auto& entry) { return entry.second.source.expired(); });

  const std::span<const std::byte> bytes = constant->bytes();
  const std::shared_ptr<Buffer> original = device.allocate(bytes.size());
  const std::shared_ptr<Buffer> memory =
      layout == nullptr ? original : device.allocate(layout->bytes);
  stream.upload({original.get()}, bytes.data(), bytes.size());
  if (layout != nullptr) {
    stream.rearrange(layout->copy, {{original.get()}, constant->type()}, {{memory.get()}, type});
  }
  stream.publish();
  entries_[key] = {constant, memory};
  return {{memory.get()}, type};
}

std::shared_ptr<void> MemoryPool::take(size_t bytes) {
  // Round up to one of four size classes between neighbouring powers of two.
  const size_t unit = std::max<size_t>(std::bit_floor(bytes) / 4, 256);
  const size_t size = std::max((bytes + unit - 1) / unit * unit, unit);
  const auto is_free = [](const auto& block) { return block.second.use_count() == 1; };
  for (auto at = blocks_.lower_bound(size); at != blocks_.end() && at->first <= 2 * size; ++at) {
    if (is_free(*at)) return at->second;
  }
  // Without this, blocks of sizes that keep growing would pile up.
  constexpr size_t kManyBlocks = 64;
  if (blocks_.size() >= kManyBlocks && !keeps_all_) std::erase_if(blocks_, is_free);
  // The new block serves every request that one a little smaller would.
  for (auto at = blocks_.lower_bound(size / 2);
       !keeps_all_ && at != blocks_.end() && at->first < size;) {
    at = is_free(*at) ? blocks_.erase(at) : std::next(at);
  }
  return blocks_.emplace(size, allocate_(size))->second;
}

}  // namespace ferrule::gpu
