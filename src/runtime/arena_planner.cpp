#include "runtime/arena_planner.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/check.h"
#include "base/memory.h"

namespace ferrule::runtime {
namespace {

uint64_t padded(const Allocation& allocation) {
  return (allocation.bytes + kAlignment - 1) / kAlignment * kAlignment;
}

template <class Less>
std::vector<Allocation*> sorted(std::vector<Allocation>& allocations, const Less& less) {
  std::vector<Allocation*> order;
  for (Allocation& allocation : allocations) {
    allocation.offset = 0;
    if (allocation.bytes > 0) order.push_back(&allocation);
  }
  std::stable_sort(order.begin(), order.end(), less);
  return order;
}

/// A best-fit heap that can grow at its end.
class FreeList {
 public:
  uint64_t size() const { return size_; }

  uint64_t take(uint64_t bytes) {
    uint64_t offset = size_;
    if (const auto best = by_size_.lower_bound({bytes, 0}); best != by_size_.end()) {
      const uint64_t available = best->first;
      offset = best->second;
      erase(by_offset_.find(offset));
      if (available > bytes) insert(offset + bytes, available - bytes);
      return offset;
    }
    if (!by_offset_.empty()) {
      const auto tail = std::prev(by_offset_.end());
      if (tail->first + tail->second == size_) {
        offset = tail->first;
        erase(tail);
      }
    }
    size_ = offset + bytes;
    if (size_ > UINT64_MAX / 4) fail(ErrorKind::Limit, "the tensors are too large for any memory");
    return offset;
  }

  void give_back(uint64_t offset, uint64_t bytes) {
    if (const auto after = by_offset_.find(offset + bytes); after != by_offset_.end()) {
      bytes += after->second;
      erase(after);
    }
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      --before;
      if (before->first + before->second == offset) {
        offset = before->first;
        bytes += before->second;
        erase(before);
      }
    }
    insert(offset, bytes);
  }

 private:
  void insert(uint64_t offset, uint64_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }
  void erase(std::map<uint64_t, uint64_t>::iterator block) {
    by_size_.erase({block->second, block->first});
    by_offset_.erase(block);
  }

  std::map<uint64_t, uint64_t> by_offset_;
  std::set<std::pair<uint64_t, uint64_t>> by_size_;
  uint64_t size_ = 0;
};

struct Packing {
  uint64_t size;
  uint64_t most_in_use;
};

Packing place_in_time_order(std::vector<Allocation>& allocations) {
  FreeList heap;
  std::multimap<uint64_t, const Allocation*> live;
  uint64_t in_use = 0;
  uint64_t most_in_use = 0;
  for (Allocation* next :
       sorted(allocations, [](auto* a, auto* b) { return a->first < b->first; })) {
    for (; !live.empty() && live.begin()->first < next->first; live.erase(live.begin())) {
      const Allocation& ended = *live.begin()->second;
      heap.give_back(ended.offset, padded(ended));
      in_use -= padded(ended);
    }
    next->offset = heap.take(padded(*next));
    live.emplace(next->last, next);
    in_use += padded(*next);
    most_in_use = std::max(most_in_use, in_use);
  }
  return {heap.size(), most_in_use};
}

uint64_t place_largest_first(std::vector<Allocation>& allocations) {
  std::vector<const Allocation*> placed;  // By offset.
  uint64_t size = 0;
  for (Allocation* next :
       sorted(allocations, [](auto* a, auto* b) { return a->bytes > b->bytes; })) {
    for (const Allocation* other : placed) {
      if (other->last < next->first || next->last < other->first) continue;
      if (next->offset + padded(*next) <= other->offset) break;
      next->offset = std::max(next->offset, other->offset + padded(*other));
    }
    placed.insert(std::upper_bound(placed.begin(), placed.end(), next,
                                   [](auto* a, auto* b) { return a->offset < b->offset; }),
                  next);
    size = std::max(size, next->offset + padded(*next));
  }
  return size;
}

}  // namespace

uint64_t plan_arena(std::vector<Allocation>& allocations) {
  // Placing the largest first ("greedy by size", Pisarchyk and Lee, 2020) packs tighter but takes
  // quadratic time, so it is tried only if the quick layout wastes space and the graph is small.
  constexpr uint64_t kMostForQuadratic = 2000;
  const Packing quick = place_in_time_order(allocations);
  if (quick.size - quick.most_in_use <= quick.size / 8 || allocations.size() > kMostForQuadratic) {
    return quick.size;
  }
  std::vector<Allocation> tighter = allocations;
  const uint64_t size = place_largest_first(tighter);
  if (size >= quick.size) return quick.size;
  allocations = std::move(tighter);
  return size;
}

}  // namespace ferrule::runtime
