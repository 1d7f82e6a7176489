#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ferrule::engine {

/// The 64-bit XXH3 hash with seed 0. It uses AVX2 where the CPU has it.
uint64_t checksum(std::span<const std::byte> bytes);

}  // namespace ferrule::engine
