// Replaces operator new for the whole test program. The forms for arrays call these.
#include "engine/allocation_counter.h"

#include <algorithm>
#include <atomic>
#include <new>

#include "base/os/pages.h"

namespace {

std::atomic<size_t> allocations_so_far;
std::atomic<size_t> failing_allocation{SIZE_MAX};

void* counted_or_null(size_t size, std::align_val_t alignment) {
  if (allocations_so_far++ == failing_allocation) return nullptr;
  const size_t boundary = std::max(static_cast<size_t>(alignment), alignof(std::max_align_t));
  return ferrule::os::allocate_on_c_heap(std::max<size_t>(size, 1), boundary);
}

void* counted(size_t size, std::align_val_t alignment) {
  void* memory = counted_or_null(size, alignment);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void give_back(void* memory) { ferrule::os::free_on_c_heap(memory); }

}  // namespace

size_t ferrule::testing::count_allocations(FunctionRef<void()> action,
                                           std::optional<size_t> failing) {
  const size_t before = allocations_so_far;
  if (failing) failing_allocation = before + *failing;
  try {
    action();
  } catch (...) {
    failing_allocation = SIZE_MAX;
    throw;
  }
  failing_allocation = SIZE_MAX;
  return allocations_so_far - before;
}

void* operator new(size_t size) { return counted(size, {}); }
void* operator new(size_t size, std::align_val_t alignment) { return counted(size, alignment); }
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return counted_or_null(size, {});
}
void* operator new(size_t size, std::align_val_t alignment,
                   const std::nothrow_t& /*tag*/) noexcept {
  return counted_or_null(size, alignment);
}
void operator delete(void* memory) noexcept { give_back(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { give_back(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { give_back(memory); }
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  give_back(memory);
}
