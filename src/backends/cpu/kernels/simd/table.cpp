#include "backends/cpu/kernels/simd/low_precision_vectors.h"
#include "backends/cpu/kernels/simd/paired.h"

#define FERRULE_QUOTE(name) #name
#define FERRULE_NAME(name) FERRULE_QUOTE(name)

namespace ferrule::cpu::FERRULE_TARGET {

constinit const Kernels kKernels{
    // Each architecture has its own name, because packed weights are not portable between them.
    .name = HWY_ARCH_X86    ? FERRULE_NAME(FERRULE_TARGET)
            : HWY_ARCH_ARM  ? "neon"
            : HWY_ARCH_WASM ? "wasm"
                            : "portable",
    .lanes = kLanes,
    .gemm = &kFp32Gemm,
#if FERRULE_HAS_PAIRED
    .paired = &kPairedGemm,
#endif
    .row_times_rows = row_times_rows,
    .row_times_columns = row_times_columns,
#if HWY_HAVE_FLOAT64
    .gemm_float64 = gemm_float64,
#endif
    .depthwise = depthwise,
    .stem = kLanes >= 8 ? stem : nullptr,
    .attention = &kAttention,
    .cached_attention = &kCachedAttention,
    .nbits = &kNBits,
#if FERRULE_AVX2
    .integer_nbits = &kIntegerNBits,
    .vnni_nbits = &kVnniNBits,
#endif
    .winograd_weights = winograd_weights,
    .winograd_input = winograd_input,
    .winograd_output = winograd_output,
    .pixel_energies = pixel_energies,
    .compact_winograd = kRegisters == 32 ? compact_winograd : nullptr,
    .activate = activate,
    .binary = binary,
    .scale_rows = scale_rows,
    .softmax = softmax,
    .softmax_columns = softmax_columns,
    .log_softmax = log_softmax,
    .log_softmax_columns = log_softmax_columns,
    .normalize = normalize,
    .column_moments = column_moments,
    .window_sum = window_sum,
    .window_max = window_max,
    .sum = sum,
    .largest = largest,
    .arg_max_columns = arg_max_columns,
    .blend = blend,
    .squared_distances = squared_distances,
    .tree_planes = tree_planes,
    .evaluate_tree = evaluate_tree,
    .copy = copy,
    .transpose = transpose,
    .sample_picture = sample_picture,
    .multiply_and_add = multiply_and_add,
    .low_precision =
        {
#if FERRULE_AVX512
            .gemms = {&kU8S8Gemm, &kS16S16Gemm, &kS16S8Gemm, &kBFloat16Gemm, &kFloat16Gemm},
#elif FERRULE_AVX2
            .gemms = {&kU8S8Gemm, &kS16S16Gemm, &kS16S8Gemm, nullptr, &kFloat16Gemm},
            .avx_vnni_gemm = &kAvxVnniU8S8Gemm,
#else
            .gemms = {nullptr, &kS16S16Gemm, &kS16S8Gemm, nullptr, &kFloat16Gemm},
#endif
            .winograd_input = integer_winograd_input,
            .winograd_multiply = integer_winograd_multiply,
            .finish_sums = finish_sums,
            .quantize = quantize,
            .dequantize = dequantize,
            .quantize_row = quantize_row,
            .extend_range = extend_range,
            .byte_max = byte_max,
            .to_int16 = to_int16,
#if FERRULE_AVX512
            .to_bfloat16 = to_bfloat16,
            .rows_to_bfloat16 = rows_to_bfloat16,
            .pair_bfloat16_rows = pair_bfloat16_rows,
#endif
#if FERRULE_AVX2
            .to_float16 = to_float16,
            .from_float16 = from_float16,
#endif
            .interleave = interleave,
            .fill_words = fill_words,
        },
};

}  // namespace ferrule::cpu::FERRULE_TARGET
