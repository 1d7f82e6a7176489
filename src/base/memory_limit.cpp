#include "base/memory_limit.h"

#include <atomic>

#include "base/byte_size.h"
#include "base/check.h"
#include "base/os/machine.h"
#include "base/os/process.h"
#include "base/spare_memory.h"
#include "ferrule/options.h"

namespace ferrule {
namespace {

constexpr uint64_t kNotKnown = UINT64_MAX;

// These are atomics, not guarded by a lock, so that they stay usable in the child of a fork.
std::atomic<uint64_t> charged_bytes{0};
std::atomic<uint64_t> memory_limit{kNotKnown};
std::atomic<bool> is_users_limit{false};

uint64_t current_memory_limit() {
  uint64_t known = memory_limit.load(std::memory_order_relaxed);
  if (known != kNotKnown) return known;
  const std::string text = os::environment_variable("FERRULE_MEMORY_LIMIT");
  const bool is_given = !text.empty();
  const std::optional<uint64_t> limit = is_given ? parse_bytes(text) : os::available_memory();
  if (!limit) fail(R"(FERRULE_MEMORY_LIMIT is "{}", which is not a size such as 512M or 2G)", text);
  if (!memory_limit.compare_exchange_strong(known, *limit)) return known;
  is_users_limit = is_given;
  return *limit;
}

bool try_to_charge(uint64_t bytes, uint64_t limit) {
  uint64_t held = charged_bytes.load(std::memory_order_relaxed);
  while (bytes <= limit && held <= limit - bytes) {
    if (charged_bytes.compare_exchange_weak(held, held + bytes, std::memory_order_relaxed))
      return true;
  }
  return false;
}

}  // namespace

MemoryCharge::MemoryCharge(uint64_t bytes) : bytes_(bytes) {
  const uint64_t limit = current_memory_limit();
  if (try_to_charge(bytes, limit)) return;
  SpareMemory::clear_all();
  if (try_to_charge(bytes, limit)) return;
  fail(ErrorKind::Limit, "out of memory: {} more is needed beside the {} in use, and {} {}",
       format_bytes(bytes), format_bytes(total()),
       is_users_limit ? "the memory limit is set to" : "this process can have",
       format_bytes(limit));
}

MemoryCharge::~MemoryCharge() { charged_bytes.fetch_sub(bytes_, std::memory_order_relaxed); }

uint64_t MemoryCharge::total() { return charged_bytes.load(std::memory_order_relaxed); }

bool could_fit_in_memory(uint64_t bytes) { return bytes <= current_memory_limit(); }

void set_memory_limit(std::optional<size_t> bytes) {
  is_users_limit = bytes.has_value();
  memory_limit = bytes ? std::min<uint64_t>(*bytes, INT64_MAX) : kNotKnown;
}

}  // namespace ferrule
