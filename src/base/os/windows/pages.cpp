#include "base/os/pages.h"

#include <malloc.h>

#include "base/os/windows/win32.h"

namespace ferrule::os {

void* allocate_pages(size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void free_pages(void* start, size_t /*bytes*/) { VirtualFree(start, 0, MEM_RELEASE); }

// Windows' large pages need a privilege, and can never be paged out.
void prefer_huge_pages(void* /*start*/, size_t /*bytes*/) {}

void prefault(std::span<const std::byte> bytes) {
  constexpr size_t kBytesOfOneFault = size_t{1} << 16;
  if (bytes.size() <= kBytesOfOneFault) return;
  WIN32_MEMORY_RANGE_ENTRY range{const_cast<std::byte*>(bytes.data()), bytes.size()};
  PrefetchVirtualMemory(GetCurrentProcess(), 1, &range, 0);
}

void* allocate_on_c_heap(size_t bytes, size_t alignment) {
  return _aligned_malloc(bytes, alignment);
}

void free_on_c_heap(void* memory) { _aligned_free(memory); }

}  // namespace ferrule::os
