#include "pipeline/clock.h"

#include <algorithm>

namespace ferrule::stream {

Clock::time_point after(std::optional<double> seconds) {
  constexpr double kCentury = 3e9;
  const double span = seconds && *seconds < kCentury ? std::max(*seconds, 0.0) : kCentury;
  return Clock::now() +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(span));
}

}  // namespace ferrule::stream
