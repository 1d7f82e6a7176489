// The device memory in which a session's steps work, and where a plan's values lie in it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/gpu/device.h"
#include "runtime/plan.h"

namespace ferrule::gpu {

struct ArenaLayout {
  struct Position {
    size_t buffer = SIZE_MAX;
    size_t offset = 0;

    bool exists() const { return buffer != SIZE_MAX; }
  };

  std::vector<size_t> buffer_bytes;
  /// For each slot. Parameters and placed values have a position; a view has that of its origin.
  std::vector<Position> values;
  /// For each entry of the plan.
  std::vector<Position> scratches;
};

/// The layout of the plan's own arena, followed by room for the inputs and outputs.
ArenaLayout in_one_buffer(const runtime::Plan& plan, std::span<const Value* const> parameters);

/// Each value starts a buffer, and values share one only if they are never needed at the same time.
/// This is "greedy by size for shared objects" (Pisarchyk and Lee, 2020).
ArenaLayout in_separate_buffers(const runtime::Plan& plan,
                                std::span<const Value* const> parameters);

/// Its buffers never change, so a captured graph stays valid for as long as its arena lives.
class Arena {
 public:
  /// Replaces `arena` unless it is large enough for the layout. Buffers that suffice are kept.
  static void grow(std::shared_ptr<Arena>& arena, const ArenaLayout& layout, Device& device);

  Address at(const ArenaLayout::Position& position) const {
    if (!position.exists()) return {};
    return {blocks_[position.buffer].buffer.get(), position.offset};
  }

 private:
  struct Block {
    std::shared_ptr<Buffer> buffer;
    size_t bytes = 0;
  };

  std::vector<Block> blocks_;
};

}  // namespace ferrule::gpu
