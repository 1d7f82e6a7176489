// This process: its arguments, environment, forks, threads and Ctrl-C.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ferrule/export.h"

namespace ferrule::os {

/// The arguments of main() in UTF-8. On Windows, whose shells leave that to programs, wildcards are
/// expanded.
std::vector<std::string> program_arguments(int argc, char** argv);

/// In UTF-8. Empty if it is not set.
std::string environment_variable(const char* name);

/// Whether the process is ending and its other threads are gone. Windows destroys a DLL's static
/// objects in that state.
bool has_killed_other_threads();

/// Registers functions to run around every fork, on a system that has forks. Any may be null.
void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

// These two are exported for the Python module, which links to the shared library.

FERRULE_API bool is_main_thread();

/// A monotonic clock that is accurate to a few milliseconds, and cheaper than steady_clock.
FERRULE_API int64_t coarse_milliseconds();

/// From now on, Ctrl-C or a request to terminate only makes was_interrupted() true, and writing to
/// a closed pipe is an ordinary error. Another interruption, a second or more after the first, ends
/// the process at once. For programs only: a library must leave signals alone.
void catch_interruptions();
bool was_interrupted();
/// Ends the process as the caught interruption would have, so that its parent sees the cause.
void end_as_interrupted();

}  // namespace ferrule::os
