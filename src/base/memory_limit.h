// The count that ferrule::set_memory_limit caps.
#pragma once

#include <cstdint>

namespace ferrule {

/// Bytes that count towards the process's limit for as long as this lasts.
class MemoryCharge {
 public:
  /// Throws a Limit error, which gives the amounts, if the limit has no room for them.
  explicit MemoryCharge(uint64_t bytes);
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge();

  /// The bytes of all charges.
  static uint64_t total();

 private:
  uint64_t bytes_;
};

/// Whether the limit would allow so many bytes if nothing else were held. Ask before making tables
/// that grow with a tensor which has not been allocated yet.
bool could_fit_in_memory(uint64_t bytes);

}  // namespace ferrule
