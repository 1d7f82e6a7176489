// The commands' flags and help.
#pragma once

namespace ferrule::cli {

/// Runs the command that the arguments name, or prints help. Throws a UsageError if they are wrong.
void run_command_line(int argc, char** argv);

}  // namespace ferrule::cli
