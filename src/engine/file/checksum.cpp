#include "engine/file/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ferrule::engine {

uint64_t checksum_avx2(const void* data, size_t size);

uint64_t checksum(std::span<const std::byte> bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return checksum_avx2(bytes.data(), bytes.size());
#endif
  return XXH3_64bits(bytes.data(), bytes.size());
}

}  // namespace ferrule::engine
