#include "base/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <new>

#include "base/check.h"

namespace ferrule {
namespace {

constexpr uint64_t kHugePage = uint64_t{2} << 20;

[[noreturn]] void out_of_memory(uint64_t bytes) {
  fail(ErrorKind::Limit, "out of memory: could not allocate {} bytes", bytes);
}

[[maybe_unused]] std::shared_ptr<void> map_pages(uint64_t bytes) {
  // The slack lets the block start on a huge page; it is never touched, so it costs nothing.
  const size_t length = bytes + kHugePage;
  void* base = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) out_of_memory(bytes);
  void* start = static_cast<std::byte*>(base) + (-reinterpret_cast<uintptr_t>(base) % kHugePage);
#ifdef MADV_HUGEPAGE
  madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return {start, [base, length](void*) { munmap(base, length); }};
}

}  // namespace

std::shared_ptr<void> allocate(uint64_t bytes) {
  if (bytes > SIZE_MAX / 2) out_of_memory(bytes);
#ifndef __wasm__
  if (bytes >= kHugePage) return map_pages(bytes);
#endif
  void* base = ::operator new(bytes + kAlignment, std::nothrow);
  if (base == nullptr) out_of_memory(bytes);
  void* start = static_cast<std::byte*>(base) + (-reinterpret_cast<uintptr_t>(base) % kAlignment);
  return {start, [base](void*) { ::operator delete(base); }};
}

std::shared_ptr<void> allocate_lasting(uint64_t bytes) {
  if (bytes < kHugePage / 4 || bytes > SIZE_MAX / 2) return allocate(bytes);
  return allocate((bytes + kHugePage - 1) / kHugePage * kHugePage);
}

std::shared_ptr<void> Slabs::take(uint64_t bytes, uint64_t expected) {
  constexpr uint64_t kLargestBlock = 32 * kHugePage;
  if (expected < kHugePage || bytes > kLargestBlock / 4) return allocate_lasting(bytes);
  if (!block_ || bytes > size_ - used_) {
    // What is never touched costs nothing.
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
    // Doubling bounds what the outgrown blocks waste.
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
