#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/backend.h"

namespace ferrule::cpu {

/// The instruction sets that this machine can run, best first, of "avx512", "avx2" and "baseline".
std::vector<std::string> available_instruction_sets();

/// The back end for the best instruction set that the machine has, up to `cap`. An empty cap is
/// read from the environment's FERRULE_ISA, at each call. Throws for a name that is not known.
std::shared_ptr<const runtime::Backend> make_backend(std::string_view cap = {});

/// The float32 operations a second that so many threads reach, on the instruction set that
/// make_backend() picks, when all they do is multiply and add. It takes about a fifth of a second.
double measure_peak_flops(int threads);

}  // namespace ferrule::cpu
