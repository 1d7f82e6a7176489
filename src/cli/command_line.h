// The commands' flags and help.
#pragma once

namespace ferrule::cli {

/// Runs the command that the line names, or prints help. Throws a UsageError for a wrong line.
void run_command_line(int argc, char** argv);

}  // namespace ferrule::cli
