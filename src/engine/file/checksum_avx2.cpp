// Compiled with AVX2, so it includes no C++ header whose inline code another file might share.
#ifdef __x86_64__

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ferrule::engine {

uint64_t checksum_avx2(const void* data, size_t size) { return XXH3_64bits(data, size); }

}  // namespace ferrule::engine

#endif
