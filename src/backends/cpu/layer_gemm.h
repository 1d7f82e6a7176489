// The fp32 GEMM of a layer with constant weights, on whichever kernel they were packed for.
#pragma once

#include <variant>

#include "backends/cpu/gemm.h"
#include "backends/cpu/paired_gemm.h"

namespace ferrule::cpu {

/// The attribute of a layer whose weights are packed for the paired-product kernel.
constexpr const char* kPaired = "paired";

/// The floats of a layer's packed `depth` x `columns` matrix.
int64_t packed_size(const Kernels& kernels, bool is_paired, int64_t depth, int64_t columns);

/// Throws if the kernels have none.
const PairedKernel& paired_kernel(const Kernels& kernels);

class LayerGemm {
 public:
  /// The other arguments are those of Gemm. The paired kernel has its own longest sum.
  LayerGemm(const Kernels& kernels, bool is_paired, const RowLayout& rows,
            std::vector<int64_t> segments, int64_t depth, int64_t columns, int threads,
            int64_t longest_sum = Gemm::kLongestSum);

  /// The scratch memory of each thread, which belongs in Step::cache_block_bytes.
  uint64_t thread_bytes() const { return thread_bytes_; }

  /// Runs `count` GEMMs on the threads of a team.
  void run(int64_t count, FunctionRef<GemmOperands(int64_t)> operands, Team& team,
           std::byte* scratch) const;
  /// Runs one on the calling thread, with that thread's scratch memory.
  void run(const GemmOperands& operands, std::byte* scratch) const;

 private:
  std::variant<Gemm, PairedGemm> gemm_;
  uint64_t thread_bytes_ = 0;
};

}  // namespace ferrule::cpu
