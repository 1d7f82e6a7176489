// CUDA's devices, of which there are two, and their memory.
// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
#include <cuda.h>
#include <sys/mman.h>

#include <array>
#include <cstring>
#include <map>
#include <utility>

#include "standin.h"

namespace standin {
namespace {

constexpr size_t kPage = 4096;
constexpr int kPinned = -1;

/// It ends as near to an unmapped page as its alignment allows.
struct Allocation {
  size_t bytes;
  int ordinal;
  char* mapping;
  size_t mapped;
};

std::map<const char*, Allocation>& allocations() {
  static auto* const all = new std::map<const char*, Allocation>;
  return *all;
}

/// A context is the address of an element, which is its device's number.
std::array<int, kDevices> contexts{0, 1};
thread_local int* current_context = nullptr;
int accessible_device = kNoDevice;
size_t bytes_in_use = 0;

size_t capacity() { return acts_out("little_memory") ? size_t{1} << 20 : size_t{8} << 30; }

/// Null for pageable memory.
const Allocation* allocation_of(const void* address, size_t bytes = 1) {
  const auto* start = static_cast<const char*>(address);
  auto found = allocations().upper_bound(start);
  if (found == allocations().begin()) return nullptr;
  --found;
  if (start >= found->first + found->second.bytes) return nullptr;
  expect(start + bytes <= found->first + found->second.bytes, "a range runs past its allocation");
  return &found->second;
}

void* allocate(size_t bytes, int ordinal) {
  const size_t aligned = (bytes + 255) / 256 * 256;
  const size_t mapped = (aligned + kPage - 1) / kPage * kPage;
  auto* mapping = static_cast<char*>(
      mmap(nullptr, mapped + kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  expect(mapping != MAP_FAILED, "the host is out of memory");
  std::memset(mapping, 0xFF, mapped);
  mprotect(ordinal == kPinned ? mapping + mapped : mapping,
           ordinal == kPinned ? kPage : mapped + kPage, PROT_NONE);
  char* start = mapping + mapped - aligned;
  allocations()[start] = {bytes, ordinal, mapping, mapped};
  if (ordinal != kPinned) bytes_in_use += bytes;
  return start;
}

cudaError_t release(void* start) {
  const auto held = lock();
  if (const cudaError_t status = unsafe_call()) return status;
  const auto found = allocations().find(static_cast<char*>(start));
  expect(found != allocations().end(), "memory that is not allocated is freed");
  finish_all_streams();
  const Allocation& gone = found->second;
  if (gone.ordinal != kPinned) bytes_in_use -= gone.bytes;
  // The addresses are never used again, so that whatever still points there faults.
  expect(mmap(gone.mapping, gone.mapped + kPage, PROT_NONE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) != MAP_FAILED,
         "the host is out of mappings");
  allocations().erase(found);
  return cudaSuccess;
}

CUresult get_context(CUcontext* context) {
  *context = reinterpret_cast<CUcontext>(current_context);
  return CUDA_SUCCESS;
}

CUresult set_context(CUcontext context) {
  current_context = reinterpret_cast<int*>(context);
  return CUDA_SUCCESS;
}

}  // namespace

int current_device() {
  if (current_context == nullptr) cudaSetDevice(0);
  return *current_context;
}

void expect_on_device(const void* start, size_t bytes, size_t alignment) {
  const auto held = lock();
  const Allocation* allocation = allocation_of(start, bytes);
  expect(allocation != nullptr && allocation->ordinal == current_device(),
         "a library is given memory that is not on the current device");
  expect(reinterpret_cast<uintptr_t>(start) % alignment == 0,
         "a library is given unaligned memory");
}

void use_workspace(cudaStream_t stream, void* workspace, size_t bytes) {
  if (bytes == 0) return;
  expect_on_device(workspace, bytes, 256);
  submit(stream, [=] { std::memset(workspace, 0xFF, bytes); });
}

void open_memory(int ordinal) {
  const int before = std::exchange(accessible_device, ordinal);
  if (before == ordinal) return;
  for (const auto& [start, each] : allocations()) {
    if (each.ordinal == kPinned || (each.ordinal != ordinal && each.ordinal != before)) continue;
    mprotect(each.mapping, each.mapped,
             each.ordinal == ordinal ? PROT_READ | PROT_WRITE : PROT_NONE);
  }
}

}  // namespace standin

using namespace standin;

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "an error of the stand-in"; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = acts_out("no_driver") ? 0 : acts_out("old_driver") ? 12040 : CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (acts_out("no_driver") || acts_out("old_driver")) return cudaErrorInsufficientDriver;
  if (acts_out("no_device")) return cudaErrorNoDevice;
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int ordinal) {
  std::strcpy(properties->name, ordinal == 0 ? "stand-in" : "second stand-in");
  properties->major = acts_out("old_device") ? 7 : 9;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* ordinal) {
  *ordinal = current_context == nullptr ? 0 : *current_context;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int ordinal) {
  if (ordinal < 0 || ordinal >= kDevices) return cudaErrorInvalidDevice;
  count(ordinal == 0 ? "contexts on 0" : "contexts on 1");
  current_context = &contexts.at(ordinal);
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*found*/) {
  const std::string_view name = symbol;
  expect(name == "cuCtxGetCurrent" || name == "cuCtxSetCurrent", "a driver call is not acted out");
  *function = name == "cuCtxGetCurrent" ? reinterpret_cast<void*>(get_context)
                                        : reinterpret_cast<void*>(set_context);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const auto held = lock();
  current_device();
  *total = capacity();
  *free = *total - std::min(*total, bytes_in_use);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  const auto held = lock();
  if (const cudaError_t status = unsafe_call()) return status;
  if (bytes > capacity() || bytes_in_use + bytes > capacity()) return cudaErrorMemoryAllocation;
  count("allocations");
  *memory = allocate(bytes, current_device());
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  const auto held = lock();
  if (const cudaError_t status = unsafe_call()) return status;
  count("allocations");
  *memory = allocate(bytes, kPinned);
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) { return release(memory); }
cudaError_t cudaFreeHost(void* memory) { return release(memory); }

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  const auto held = lock();
  current_device();
  count("queries");
  const Allocation* allocation = allocation_of(address);
  attributes->type = allocation == nullptr            ? cudaMemoryTypeUnregistered
                     : allocation->ordinal == kPinned ? cudaMemoryTypeHost
                                                      : cudaMemoryTypeDevice;
  attributes->device = allocation == nullptr ? kPinned : allocation->ordinal;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  const auto held = lock();
  if (bytes == 0) return cudaSuccess;
  const Allocation* source = allocation_of(from, bytes);
  const Allocation* target = allocation_of(to, bytes);
  const auto is_host = [](const Allocation* each) {
    return each == nullptr || each->ordinal == kPinned;
  };
  if (is_host(source) != is_host(target)) count(is_host(source) ? "uploads" : "downloads");
  count("copies");
  expect(!is_captured(stream) || (source != nullptr && target != nullptr),
         "a copy of pageable memory is captured");
  const auto device_of = [&](const Allocation* each) {
    return is_host(each) ? current_device() : each->ordinal;
  };
  const auto* start = static_cast<const char*>(from);
  // Pageable memory is read at once. Unlike a kernel, a copy reaches every device's memory.
  auto staged = source == nullptr ? std::vector(start, start + bytes) : std::vector<char>();
  return submit(stream, [=, staged = std::move(staged), reads = device_of(source),
                         writes = device_of(target)] {
    open_memory(reads);
    const std::vector<char> content = staged.empty() ? std::vector(start, start + bytes) : staged;
    open_memory(writes);
    std::memcpy(to, content.data(), bytes);
  });
}
// NOLINTEND(readability-identifier-naming)
