// Tables and traces of a plan's steps.
#pragma once

#include <string>
#include <vector>

#include "engine/runner.h"

namespace ferrule::cli {

using Steps = std::vector<runtime::StepReport>;

double milliseconds(std::chrono::steady_clock::duration duration);
double total_flops(const Steps& steps);

/// The steps of several runs, each with its median time.
Steps median_profile(engine::Runner& runner, size_t runs);

/// A line for each step. If they are timed, it has their times, and a summary by kernel follows.
void print_steps(const Steps& steps, bool are_timed);

/// Writes timed steps in the Trace Event format, which Perfetto and Chrome open.
void write_trace(const Steps& steps, const std::string& path);

}  // namespace ferrule::cli
