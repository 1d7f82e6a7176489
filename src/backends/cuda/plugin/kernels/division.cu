// Integer division by a constant, which turns a flat index into a row and a column.
#include "backends/cuda/plugin/kernels/elements.h"

namespace ferrule::cuda {
namespace {

__global__ void divide_integers(const __grid_constant__ Divide work) {
  wait_for_inputs();
  if (thread_number() >= work.count) return;
  const int64_t x = load_whole(work.x, thread_number());
  const int64_t quotient = x / work.divisor;
  const int64_t rest = x - quotient * work.divisor;
  const bool wraps = work.result == Divide::Result::Modulo && rest < 0;
  store_whole(
      work.y, thread_number(),
      work.result == Divide::Result::Quotient ? quotient : rest + (wraps ? work.divisor : 0));
}

}  // namespace

cudaError_t launch(const Divide& work, cudaStream_t stream) {
  return start(divide_integers, work, work.count, stream);
}

}  // namespace ferrule::cuda
