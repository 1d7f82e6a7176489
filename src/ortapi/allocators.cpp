#include "ortapi/allocators.h"

#include <list>
#include <unordered_map>

#include "base/memory.h"
#include "base/os/pages.h"
#include "engine/run/brief_lock.h"
#include "ortapi/gpu.h"
#include "ortapi/key_values.h"
#include "ortapi/table.h"

/// Empty, because Ferrule plans a run's memory itself.
struct OrtArenaCfg {};

namespace ferrule::ortapi {
namespace {

class OwnAllocator : public OrtAllocator {
 public:
  explicit OwnAllocator(OrtMemoryInfo place) : OrtAllocator(), place_(std::move(place)) {
    version = kApiVersion;
    allocate = reserve = [](OrtAllocator* self, size_t bytes) noexcept {
      return static_cast<OwnAllocator*>(self)->take(bytes);
    };
    allocate_on_stream = [](OrtAllocator* self, size_t bytes, OrtSyncStream*) noexcept {
      return self->allocate(self, bytes);
    };
    free = [](OrtAllocator* self, void* memory) noexcept {
      static_cast<OwnAllocator*>(self)->give_back(memory);
    };
    info = [](const OrtAllocator* self) noexcept {
      return &static_cast<const OwnAllocator*>(self)->place_;
    };
    statistics = [](const OrtAllocator*, OrtKeyValuePairs** out) noexcept -> OrtStatus* {
      try {
        checked_argument<OrtKeyValuePairs*&>(out, 2) = new OrtKeyValuePairs;
        return nullptr;
      } catch (...) {
        return status_of_exception("GetStats");
      }
    };
    shrink = [](OrtAllocator*) noexcept -> OrtStatus* { return nullptr; };
  }

 private:
  bool is_pageable() const { return place_.device_type == OrtMemoryInfoDeviceType::Cpu; }

  void* take(size_t bytes) noexcept try {
    if (bytes == 0) return nullptr;
    if (is_pageable()) {
      // From the C heap, because many programs pass names to free().
      return os::allocate_on_c_heap(bytes, kAlignment);
    }
    gpu::Device& device = Gpu::numbered(place_.id).device();
    const std::shared_ptr<void> block =
        place_.gpu_id() ? device.allocate(bytes) : device.allocate_pinned(bytes);
    const std::scoped_lock lock(mutex_);
    return blocks_.emplace(block.get(), block).first->first;
  } catch (const std::exception&) {
    return nullptr;
  }

  void give_back(void* memory) noexcept {
    if (is_pageable()) {
      os::free_on_c_heap(memory);
      return;
    }
    const std::scoped_lock lock(mutex_);
    blocks_.erase(memory);
  }

  OrtMemoryInfo place_;
  std::mutex mutex_;
  /// The device and pinned blocks that are allocated, by address.
  std::unordered_map<void*, std::shared_ptr<void>> blocks_;
};

}  // namespace

OrtAllocator& allocator_for(const OrtMemoryInfo& place) {
  static auto& pageable = *new OwnAllocator({});
  if (place.device_type == OrtMemoryInfoDeviceType::Cpu) return pageable;
  place.require_usable();
  // It is opened now, to report what is missing. A failed allocation can only return null.
  Gpu::numbered(place.id);
  static auto& others = *new std::list<OwnAllocator>;
  const auto lock = engine::brief_lock();
  for (OwnAllocator& allocator : others) {
    if (place_of(allocator).is_same_place(place)) return allocator;
  }
  return others.emplace_back(place);
}

const OrtMemoryInfo& place_of(const OrtAllocator& allocator) {
  const OrtMemoryInfo* place = allocator.info == nullptr ? nullptr : allocator.info(&allocator);
  require(place != nullptr, "the allocator does not say where its memory is. Give it an Info");
  return *place;
}

void* allocate_bytes(OrtAllocator& allocator, size_t bytes) {
  require(allocator.allocate != nullptr, "the allocator lacks a function. Give it an Alloc");
  if (bytes == 0) return nullptr;
  void* memory = allocator.allocate(&allocator, bytes);
  if (memory == nullptr) {
    fail(ErrorKind::Limit, "out of memory: could not allocate {} bytes", bytes);
  }
  return memory;
}

void* allocate_host_bytes(OrtAllocator& allocator, size_t bytes) {
  const OrtMemoryInfo* place = allocator.info == nullptr ? nullptr : allocator.info(&allocator);
  require(place == nullptr || !place->gpu_id(),
          "the allocator is a GPU's, but the result is for the host. Use the default allocator");
  return allocate_bytes(allocator, bytes);
}

Allocated<char> allocate_text(OrtAllocator& allocator, std::string_view text) {
  Allocated<char> copy = allocate_array<char>(allocator, text.size() + 1);
  *std::copy(text.begin(), text.end(), copy.get()) = '\0';
  return copy;
}

void fill_allocator_slots(OrtApi& api) {
  api.GetAllocatorWithDefaultOptions = [](OrtAllocator*& out) { out = &allocator_for({}); };
  api.ReleaseAllocator.accept();
  api.AllocatorAlloc = [](OrtAllocator& allocator, size_t bytes, void*& out) {
    out = allocate_bytes(allocator, bytes);
  };
  api.AllocatorFree = [](OrtAllocator& allocator, void* memory) { GiveBack{&allocator}(memory); };
  api.AllocatorGetInfo = [](const OrtAllocator& allocator, const OrtMemoryInfo*& out) {
    out = &place_of(allocator);
  };
  api.AllocatorGetStats = [](const OrtAllocator& allocator, OrtKeyValuePairs*& out) -> OrtStatus* {
    constexpr uint32_t kFirstWithStatistics = 23;
    if (allocator.version >= kFirstWithStatistics && allocator.statistics != nullptr) {
      return allocator.statistics(&allocator, &out);
    }
    out = new OrtKeyValuePairs;
    return nullptr;
  };

  api.CreateArenaCfg = [](size_t, int, int, int, OrtArenaCfg*& out) { out = new OrtArenaCfg; };
  api.CreateArenaCfgV2 = [](const char* const*, const size_t*, size_t, OrtArenaCfg*& out) {
    out = new OrtArenaCfg;
  };
  api.ReleaseArenaCfg.deletes();
}

}  // namespace ferrule::ortapi
