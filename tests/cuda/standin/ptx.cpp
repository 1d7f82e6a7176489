// The state behind the instructions of ptx.h, and what a kernel may ask of its launch.
// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
#include "backends/cuda/plugin/kernels/ptx.h"

#include <algorithm>
#include <deque>
#include <map>

namespace standin {
namespace {

constexpr int kUsualSharedLimit = 48 << 10;
constexpr int kLargeSharedLimit = 99 << 10;

/// Tensor cores are slow to act out. With little shared memory the plug-in does not offer its GEMM
/// kernel, so that whole networks go through the libraries.
int shared_limit() {
  return acts_out("large_shared_memory") ? kLargeSharedLimit : kUsualSharedLimit;
}

struct PendingCopy {
  void* to;
  const void* from;
  size_t bytes;
  size_t group;
};

struct ThreadState {
  unsigned exchanges = 0;
  unsigned votes = 0;
  size_t groups = 0;
  std::deque<PendingCopy> copies;
  bool has_waited = false;
};

struct BlockState {
  std::array<ThreadState, 1024> threads;
  /// Double-buffered, so that a thread that runs ahead does not overwrite words that others have
  /// yet to read.
  std::array<std::array<std::array<LaneWords, 32>, 2>, 32> warps{};
  std::array<std::array<bool, 1024>, 2> votes{};
  alignas(128) std::array<char, kLargeSharedLimit> shared{};
  size_t shared_bytes = 0;
};

BlockState& block_state() {
  static auto* const state = new BlockState;
  return *state;
}

ThreadState& own_state() { return block_state().threads.at(threadIdx.x); }

std::map<const void*, int>& raised_limits() {
  static auto* const limits = new std::map<const void*, int>;
  return *limits;
}

}  // namespace

bool may_have_shared_memory(const void* kernel, size_t bytes) {
  const auto held = lock();
  return bytes <= static_cast<size_t>(std::max(kUsualSharedLimit, raised_limits()[kernel]));
}

void begin_block(unsigned threads, size_t shared_bytes) {
  BlockState& block = block_state();
  for (unsigned i = 0; i < threads; ++i) {
    ThreadState& thread = block.threads.at(i);
    thread.exchanges = thread.votes = 0;
    thread.has_waited = false;
  }
  if (shared_bytes > 0) block.votes = {};
  block.shared_bytes = shared_bytes;
  std::fill_n(block.shared.begin(), shared_bytes, -1);
}

void end_thread(bool starts_early) {
  expect(own_state().copies.empty(), "a thread ends with copies under way");
  expect(own_state().has_waited || !starts_early,
         "a kernel that starts early does not wait for the one ahead of it");
}

void note_wait_for_inputs() { own_state().has_waited = true; }

const std::array<LaneWords, 32>& share_in_warp(const LaneWords& own) {
  auto& lanes = block_state().warps.at(threadIdx.x / 32).at(++own_state().exchanges % 2);
  lanes.at(threadIdx.x % 32) = own;
  __syncwarp();
  return lanes;
}

bool vote_in_block(bool holds) {
  auto& votes = block_state().votes.at(++own_state().votes % 2);
  votes.at(threadIdx.x) = holds;
  __syncthreads();
  return std::memchr(votes.data(), 1, votes.size()) != nullptr;
}

char* launch_shared_memory() { return block_state().shared.data(); }

void start_copy(void* to, const void* from, size_t bytes, bool exists) {
  const auto offset = static_cast<size_t>(static_cast<char*>(to) - launch_shared_memory());
  expect(offset % bytes == 0 && offset + bytes <= block_state().shared_bytes,
         "a copy goes outside the block's shared memory, or is not aligned");
  if (exists) expect_on_device(from, bytes, bytes);
  std::memset(to, -1, bytes);
  own_state().copies.push_back({to, exists ? from : nullptr, bytes, own_state().groups});
}

void commit_copies() { ++own_state().groups; }

void wait_for_copies(size_t pending) {
  ThreadState& thread = own_state();
  for (; !thread.copies.empty() && thread.copies.front().group + pending < thread.groups;
       thread.copies.pop_front()) {
    const PendingCopy& copy = thread.copies.front();
    copy.from != nullptr ? std::memcpy(copy.to, copy.from, copy.bytes)
                         : std::memset(copy.to, 0, copy.bytes);
  }
}

}  // namespace standin

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*ordinal*/) {
  standin::expect(attribute == cudaDevAttrMultiProcessorCount ||
                      attribute == cudaDevAttrMaxSharedMemoryPerBlockOptin,
                  "an attribute is not acted out");
  *value = attribute == cudaDevAttrMultiProcessorCount ? 8 : standin::shared_limit();
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*kernel*/) {
  attributes->ptxVersion = 90;
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  const auto held = standin::lock();
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize || value > standin::shared_limit()) {
    return cudaErrorInvalidValue;
  }
  standin::raised_limits()[kernel] = value;
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming)
