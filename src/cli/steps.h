// Tables of a plan's steps.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ferrule/profile.h"

namespace ferrule::cli {

using Steps = std::vector<Step>;

/// The achieved FLOP/s as a fraction of `peak`. Empty if no FLOPs were counted.
std::optional<double> share_of_peak(double flops, double milliseconds, double peak);

/// A line for each step, with its FLOPs.
void print_steps(const Steps& steps);
/// A line for each timed step, and a summary by kernel. `peak` is the CPU's, in FLOP/s.
void print_profile(const Steps& steps, double peak);

}  // namespace ferrule::cli
