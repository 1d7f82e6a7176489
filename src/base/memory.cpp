#include "base/memory.h"

#ifdef FERRULE_ASAN
#include <sanitizer/asan_interface.h>
#endif

#include <algorithm>
#include <cstdint>
#include <new>

#include "base/check.h"
#include "base/memory_limit.h"
#include "base/os/pages.h"

namespace ferrule {
namespace {

constexpr uint64_t kHugePage = uint64_t{2} << 20;

[[noreturn]] void out_of_memory(uint64_t bytes) {
  fail(ErrorKind::Limit, "out of memory: could not allocate {} bytes", bytes);
}

/// Memory from the heap or, if it is large, from the system.
class Allocation {
 public:
  explicit Allocation(uint64_t bytes) : charge_(bytes + kOverhead) {
#ifndef __wasm__
    if (bytes >= kHugePage) {
      map_pages(bytes);
      return;
    }
#endif
    base_ = ::operator new(bytes + kAlignment, std::nothrow);
    if (base_ == nullptr) out_of_memory(bytes);
#ifdef FERRULE_ASAN
    // The room for alignment would otherwise hide an overrun.
    ASAN_POISON_MEMORY_REGION(base_, bytes + kAlignment);
    ASAN_UNPOISON_MEMORY_REGION(start(), bytes);
#endif
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() {
    if (mapped_bytes_ == 0) {
      ::operator delete(base_);
    } else {
      os::free_pages(base_, mapped_bytes_);
    }
  }

  void* start() const {
    const size_t boundary = mapped_bytes_ == 0 ? kAlignment : kHugePage;
    return static_cast<std::byte*>(base_) + (-reinterpret_cast<uintptr_t>(base_) & (boundary - 1));
  }

 private:
  /// The approximate bookkeeping for a block and its tensor. Counting it makes the memory limit
  /// hold for very many small blocks too.
  static constexpr uint64_t kOverhead = 256;

  [[maybe_unused]] void map_pages(uint64_t bytes) {
    // The slack lets the block start on a huge page; it is never touched, so it costs nothing.
    mapped_bytes_ = bytes + kHugePage;
    base_ = os::allocate_pages(mapped_bytes_);
    if (base_ == nullptr) out_of_memory(bytes);
    os::prefer_huge_pages(start(), bytes / kHugePage * kHugePage);
  }

  MemoryCharge charge_;
  void* base_ = nullptr;
  size_t mapped_bytes_ = 0;
};

}  // namespace

std::shared_ptr<void> allocate(uint64_t bytes) {
  if (bytes > SIZE_MAX / 2) out_of_memory(bytes);
  const auto allocation = std::make_shared<Allocation>(bytes);
  return {allocation, allocation->start()};
}

uint64_t lasting_size(uint64_t bytes) {
  if (bytes < kHugePage / 4 || bytes > SIZE_MAX / 2) return bytes;
  return (bytes + kHugePage - 1) / kHugePage * kHugePage;
}

std::shared_ptr<void> allocate_lasting(uint64_t bytes) { return allocate(lasting_size(bytes)); }

std::shared_ptr<void> Slabs::take(uint64_t bytes, uint64_t expected) {
  constexpr uint64_t kLargestBlock = 32 * kHugePage;
  if (expected < kHugePage || bytes > kLargestBlock / 4) return allocate_lasting(bytes);
  if (!block_ || bytes > size_ - used_) {
    // Rounding up is free, because untouched pages take no physical memory.
    size_ = std::min((std::max(expected, bytes) / kHugePage + 1) * kHugePage, kLargestBlock);
    block_ = allocate(size_);
    used_ = 0;
  }
  void* start = static_cast<std::byte*>(block_.get()) + used_;
  used_ += (bytes + kAlignment - 1) / kAlignment * kAlignment;
  return {block_, start};
}

void* Scratch::take(uint64_t bytes) {
  if (bytes > SIZE_MAX / 2) out_of_memory(bytes);
  bytes = (bytes + kAlignment - 1) / kAlignment * kAlignment;
  while (current_ < blocks_.size() && used_ + bytes > blocks_[current_].size) {
    ++current_;
    used_ = 0;
  }
  if (current_ == blocks_.size()) {
    // Doubling the size bounds the memory that is wasted in outgrown blocks.
    const size_t size =
        std::max<size_t>(bytes, blocks_.empty() ? size_t{4096} : 2 * blocks_.back().size);
    blocks_.push_back({allocate(size), size});
  }
  void* memory = static_cast<std::byte*>(blocks_[current_].memory.get()) + used_;
  used_ += bytes;
  return memory;
}

void Scratch::reset() {
  current_ = 0;
  used_ = 0;
}

}  // namespace ferrule
