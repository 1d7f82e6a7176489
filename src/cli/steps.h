// Tables and traces of a plan's steps.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/run/runner.h"

namespace ferrule::cli {

using Steps = std::vector<runtime::StepReport>;

double milliseconds(std::chrono::steady_clock::duration duration);
double total_flops(const Steps& steps);

/// The steps of several runs, each with its median time.
Steps median_profile(engine::Runner& runner, size_t runs);

/// The fraction of `peak`, in FLOP/s, that some work reached. Empty if it has no FLOPs counted.
std::optional<double> share_of_peak(double flops, std::chrono::steady_clock::duration duration,
                                    double peak);

/// A line for each step, with its FLOPs.
void print_steps(const Steps& steps);
/// A line for each timed step, and a summary by kernel. `peak` is the CPU's, in FLOP/s.
void print_profile(const Steps& steps, double peak);

/// Writes timed steps in the Trace Event format, which Perfetto and Chrome open.
void write_trace(const Steps& steps, const std::string& path);

}  // namespace ferrule::cli
