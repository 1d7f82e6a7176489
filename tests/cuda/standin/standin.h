// A stand-in for a GPU, for tests alone. It is linked with the plug-in's own sources in place of
// CUDA's runtime, cuBLASLt and cuDNN.
//
// It is strict where a GPU is only unreliable. Work stays queued until something waits for it, the
// host cannot touch device memory, new memory is NaN, and a broken rule aborts with a message.
//
// FERRULE_STANDIN_FAULT names a fault to act out: no_driver, old_driver, no_device, old_device,
// little_memory, wrong_gemms, broken_captures, refused_algorithms or refused_plans. It may also
// name what only some GPUs have: large_shared_memory, or a library whose relu_keeps_nan.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime_api.h>
#include <library_types.h>

#include <functional>
#include <mutex>
#include <string_view>
#include <vector>

namespace standin {

void expect(bool holds, const char* rule);
bool acts_out(std::string_view fault);

/// Held by every entry point that touches the stand-in's state.
std::unique_lock<std::recursive_mutex> lock();
/// Tests read these counts through ferrule_standin_count().
void count(const char* what);

/// Queues or captures work, which takes so many milliseconds of the device's clock.
/// The stream must belong to the current device, and the work can touch only that one's memory.
cudaError_t submit(cudaStream_t stream, std::function<void()> work, float milliseconds = 0);
/// Whether a capture forbids this thread the calls that CUDA names as potentially unsafe.
bool is_capturing();
/// Begins a potentially unsafe call. If a capture forbids it, the call fails and invalidates that
/// capture.
cudaError_t unsafe_call();
bool is_captured(cudaStream_t stream);
void finish_all_streams();

constexpr int kDevices = 2;
constexpr int kNoDevice = -1;
/// The device of the thread's context. Like CUDA's runtime, it starts device 0 if there is none.
/// Each time that a device is made current counts as "contexts on 0" or "contexts on 1".
int current_device();

/// Aborts unless the range is inside one allocation on the device.
void expect_on_device(const void* start, size_t bytes, size_t alignment);
/// Queues work that overwrites a workspace, so that a test fails if anything else is stored there.
void use_workspace(cudaStream_t stream, void* workspace, size_t bytes);
/// Makes one device's memory accessible to this process, and the other's inaccessible. kNoDevice
/// makes both inaccessible.
void open_memory(int ordinal);

float to_float(__half value);
inline float to_float(__nv_bfloat16 value) { return static_cast<float>(value); }

/// sums += terms * factor
void add_scaled(std::vector<float>& sums, const float* terms, float factor);

/// Numbers of one of the libraries' types, in device memory.
struct Numbers {
  size_t element_size() const { return type == CUDA_R_32F ? 4 : 2; }
  /// With `as_tf32`, float32 loses the bits that tensor cores ignore.
  std::vector<float> read(size_t count, bool as_tf32 = false) const;
  void write(size_t index, float value) const;

  const void* data;
  cudaDataType_t type;
};

}  // namespace standin
