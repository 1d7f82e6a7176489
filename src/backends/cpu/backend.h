#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/backend.h"

namespace ferrule::cpu {

/// The instruction sets that this machine can run, best first, of "paired" (AVX-512 with the
/// paired-product GEMM), "avx512", "avxvnni", "avx2" and "baseline".
std::vector<std::string> available_instruction_sets();

/// The back end for the best instruction set that the machine has, up to `cap`. An empty cap is
/// read from the environment's FERRULE_ISA, at each call. Throws for a name that is not known.
///
/// If `half_type` is Float16, the GEMMs and convolutions that gain by it store their weights in
/// fp16. If it is BFloat16 and has_bf16(), they round both operands to bf16. passes::kFp32Mark
/// exempts a layer.
std::shared_ptr<const runtime::Backend> make_backend(std::string_view cap = {},
                                                     DataType half_type = DataType::Float32);

bool has_bf16(std::string_view cap = {});

/// The peak float32 FLOP/s of `threads` threads that only multiply and add, on the instruction set
/// that make_backend() picks. Measuring takes about a fifth of a second.
double measure_peak_flops(int threads);

}  // namespace ferrule::cpu
