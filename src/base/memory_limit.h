// Accounting for the limit that ferrule::set_memory_limit sets.
#pragma once

#include <cstdint>

namespace ferrule {

/// Counts bytes towards the process's memory limit for as long as the object lives.
class MemoryCharge {
 public:
  /// Throws a Limit error, which gives the amounts, if the limit would be exceeded.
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
