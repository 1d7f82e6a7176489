#include "backends/cpu/layer_gemm.h"

#include "base/check.h"

namespace ferrule::cpu {
namespace {

std::variant<Gemm, PairedGemm> make_layer_gemm(const Kernels& kernels, bool is_paired,
                                               const RowLayout& rows, std::vector<int64_t> segments,
                                               int64_t depth, int64_t columns, int threads,
                                               int64_t longest_sum) {
  if (!is_paired) {
    return Gemm(*kernels.gemm, rows, std::move(segments), depth, columns, threads, longest_sum);
  }
  return PairedGemm(paired_kernel(kernels), rows, std::move(segments), depth, columns, threads);
}

}  // namespace

const PairedKernel& paired_kernel(const Kernels& kernels) {
  require(kernels.paired != nullptr, "its weights are packed for another CPU");
  return *kernels.paired;
}

int64_t packed_size(const Kernels& kernels, bool is_paired, int64_t depth, int64_t columns) {
  return is_paired ? PairedWeights(depth, columns).size()
                   : packed_size(*kernels.gemm, depth, columns);
}

LayerGemm::LayerGemm(const Kernels& kernels, bool is_paired, const RowLayout& rows,
                     std::vector<int64_t> segments, int64_t depth, int64_t columns, int threads,
                     int64_t longest_sum)
    : gemm_(make_layer_gemm(kernels, is_paired, rows, std::move(segments), depth, columns, threads,
                            longest_sum)) {
  if (is_paired) thread_bytes_ = std::get<PairedGemm>(gemm_).scratch_bytes();
}

void LayerGemm::run(int64_t count, FunctionRef<GemmOperands(int64_t)> operands, Team& team,
                    std::byte* scratch) const {
  if (const Gemm* plain = std::get_if<Gemm>(&gemm_)) {
    team.for_each(count * plain->task_count(), [&](int64_t task, int) {
      plain->run_task(operands(task % count), task / count);
    });
    return;
  }
  const auto& paired = std::get<PairedGemm>(gemm_);
  const int64_t tasks = paired.task_count();
  for (int thread = 0; thread < team.size(); ++thread) {
    PairedGemm::reset(scratch + thread * thread_bytes_);
  }
  team.for_each(count * tasks, [&](int64_t task, int thread) {
    paired.run_task(operands(task / tasks), task % tasks, scratch + thread * thread_bytes_);
  });
}

void LayerGemm::run(const GemmOperands& operands, std::byte* scratch) const {
  if (const Gemm* plain = std::get_if<Gemm>(&gemm_)) return plain->run(operands);
  const auto& paired = std::get<PairedGemm>(gemm_);
  PairedGemm::reset(scratch);
  for (int64_t task = 0; task < paired.task_count(); ++task) {
    paired.run_task(operands, task, scratch);
  }
}

}  // namespace ferrule::cpu
