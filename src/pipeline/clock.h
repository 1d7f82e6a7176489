// Conversions between seconds and deadlines or durations.
#pragma once

#include <chrono>
#include <optional>

namespace ferrule::stream {

using Clock = std::chrono::steady_clock;

/// The time `seconds` from now. Without a value, or with a huge one, a time that never comes.
Clock::time_point after(std::optional<double> seconds);
inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace ferrule::stream
