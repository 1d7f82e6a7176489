// The library's allocators, and helpers that allocate from any OrtAllocator.
#pragma once

#include <memory>
#include <string_view>

#include "ortapi/memory_info.h"

namespace ferrule::ortapi {

/// The library's allocator for a place. It lasts as long as the process, so that a value may
/// outlive the session or the handle that its memory came from.
OrtAllocator& allocator_for(const OrtMemoryInfo& place);

const OrtMemoryInfo& place_of(const OrtAllocator& allocator);

/// An allocator without a Free is a program's arena, whose memory the program frees.
struct GiveBack {
  void operator()(void* memory) const {
    if (memory != nullptr && allocator->free != nullptr) allocator->free(allocator, memory);
  }
  OrtAllocator* allocator;
};

/// Owns memory from an allocator, until release() hands it to the program.
template <class T>
using Allocated = std::unique_ptr<T, GiveBack>;

/// Null for no bytes. Throws if the allocator gives nothing.
void* allocate_bytes(OrtAllocator& allocator, size_t bytes);

/// The same for memory that the library is to write, which must therefore be the host's.
void* allocate_host_bytes(OrtAllocator& allocator, size_t bytes);

template <class T>
Allocated<T> allocate_array(OrtAllocator& allocator, size_t count) {
  return {static_cast<T*>(allocate_host_bytes(allocator, count * sizeof(T))), {&allocator}};
}

/// A null-terminated copy of the text.
Allocated<char> allocate_text(OrtAllocator& allocator, std::string_view text);

}  // namespace ferrule::ortapi
