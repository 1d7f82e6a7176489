#include "base/os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

namespace ferrule::os {

void* allocate_pages(size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? nullptr : start;
}

void free_pages(void* start, size_t bytes) { munmap(start, bytes); }

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  madvise(start, bytes, MADV_HUGEPAGE);
#endif
}

void prefault([[maybe_unused]] std::span<const std::byte> bytes) {
#ifdef MADV_POPULATE_READ
  constexpr size_t kPagesOfOneFault = 16;
  const auto page = static_cast<size_t>(getpagesize());
  if (bytes.size() <= kPagesOfOneFault * page) return;
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % page;
  // Older kernels refuse this, and the pages are then faulted in as they are read.
  madvise(const_cast<std::byte*>(bytes.data()) - lead, lead + bytes.size(), MADV_POPULATE_READ);
#endif
}

void* allocate_on_c_heap(size_t bytes, size_t alignment) {
  void* memory = nullptr;
  return posix_memalign(&memory, alignment, bytes) == 0 ? memory : nullptr;
}

void free_on_c_heap(void* memory) { std::free(memory); }

}  // namespace ferrule::os
