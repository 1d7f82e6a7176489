#include "base/resources.h"

#include <algorithm>
#include <cmath>

#include "base/os/machine.h"

namespace ferrule {

int default_thread_count() {
#ifdef __wasm__
  // JavaScript starts the workers, and so always gives their number.
  return 1;
#else
  const double cores = std::min<double>(os::physical_cores(), std::round(os::cpu_quota()));
  return std::max(1, static_cast<int>(cores));
#endif
}

}  // namespace ferrule
