#include "backends/cuda/plugin/kernels/algorithms.h"
#include "backends/cuda/plugin/kernels/maths.h"
#include "backends/cuda/plugin/kernels/packs.h"

namespace ferrule::cuda {
namespace {

/// The sums are of type Sum, and all else of type S.
template <class Sum, class S, int kWidth>
__global__ void finish_sums(const __grid_constant__ Epilogue work) {
  wait_for_inputs();
  if (thread_number() >= work.rows * work.columns / kWidth) return;
  const uint32_t number = thread_number() * kWidth;
  uint32_t column = 0;
  uint32_t at = number;
  if (work.bias.data != nullptr || work.sums_row_step != work.columns) {
    column = number % work.columns;
    at = number / work.columns * work.sums_row_step + column;
  }
  const auto optional = [](const Ref& from, uint32_t index) {
    Pack<S, kWidth> pack{};
    if (from.data != nullptr) {
      pack = *reinterpret_cast<const Pack<S, kWidth>*>(static_cast<const S*>(from.data) + index);
    }
    return pack;
  };
  const Pack<S, kWidth> bias = optional(work.bias, column);
  const Pack<S, kWidth> addend = optional(work.addend, number);
  Floats<kWidth> values = load_as<Sum, kWidth>(work.sums.data, at);
#pragma unroll 4
  for (uint32_t part = 1; part < work.parts; ++part) {
    values = combined(BinaryOp::Add, values,
                      load_as<Sum, kWidth>(work.sums.data, at + part * work.rows * work.columns));
  }
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    values.at[i] += static_cast<float>(bias.at[i]);
    values.at[i] += static_cast<float>(addend.at[i]);
  }
  store_as<S>(work.y.data, number, activated(work.activation, values));
}

template <class Sum, class S>
cudaError_t start_epilogue(const Epilogue& work, cudaStream_t stream) {
  constexpr int kVector = kVectorWidth<Sum>;
  const uint32_t count = work.rows * work.columns;
  const bool is_flat =
      work.bias.data == nullptr && work.sums_row_step == work.columns && count % kVector == 0;
  return is_flat || (work.columns | work.sums_row_step) % kVector == 0
             ? start(finish_sums<Sum, S, kVector>, work, count / kVector, stream)
             : start(finish_sums<Sum, S, 1>, work, count, stream);
}

template <class S>
cudaError_t start_epilogue_of(const Epilogue& work, cudaStream_t stream) {
  return work.sums.type == DataType::Float32 ? start_epilogue<float, S>(work, stream)
                                             : start_epilogue<S, S>(work, stream);
}

}  // namespace

cudaError_t launch(const Epilogue& work, cudaStream_t stream) {
  if (work.sums.data == work.y.data && work.bias.data == nullptr && work.addend.data == nullptr &&
      work.activation.kind == Activation::Kind::None) {
    return cudaSuccess;
  }
  if (work.y.type == DataType::Float16) return start_epilogue_of<__half>(work, stream);
  if (work.y.type == DataType::BFloat16) return start_epilogue_of<__nv_bfloat16>(work, stream);
  return start_epilogue<float, float>(work, stream);
}

}  // namespace ferrule::cuda
