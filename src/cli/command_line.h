// The commands' flags and help.
#pragma once

#include <string>
#include <vector>

namespace ferrule::cli {

/// Runs the command that the arguments name, or prints help. Throws a UsageError if they are wrong.
void run_command_line(const std::vector<std::string>& words);

}  // namespace ferrule::cli
