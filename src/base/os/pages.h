// Virtual memory.
#pragma once

#include <cstddef>
#include <span>

namespace ferrule::os {

/// Zeroed pages, which take physical memory only once they are touched. Null on failure.
void* allocate_pages(size_t bytes);
void free_pages(void* start, size_t bytes);

/// A hint to back this range, which is aligned to a huge page, with transparent huge pages.
void prefer_huge_pages(void* start, size_t bytes);

/// A hint that this part of a mapped file is about to be read. Mapping all its pages in one system
/// call is several times cheaper than taking the page faults.
void prefault(std::span<const std::byte> bytes);

/// Aligned memory, which on POSIX std::free() can release too. Null on failure.
void* allocate_on_c_heap(size_t bytes, size_t alignment);
void free_on_c_heap(void* memory);

}  // namespace ferrule::os
