// What the module with WebGPU imports from web/src/gpu-driver.ts. An object is a number that
// JavaScript chose, in place of a pointer. A failure, which may come late,
// waits in ferrule_gpu_failure().
#pragma once

#include "backends/webgpu/driver.h"

extern "C" {

struct FerruleGpuAdapter {
  uint32_t is_software;
  uint32_t has_f16;
  uint32_t binding_bytes;
  uint32_t bindings;
  uint32_t buffer_bytes;
};

/// These two write UTF-8 with a terminator, within `room` bytes.
void ferrule_gpu_describe(FerruleGpuAdapter* adapter, char* description, size_t room);
/// Returns 0 if nothing has failed, and otherwise 1, 2 or 3 for a Device, a Limit or an
/// InvalidArgument error.
int ferrule_gpu_failure(char* message, size_t room);

void* ferrule_gpu_make_buffer(uint32_t bytes, uint32_t usage);
void* ferrule_gpu_make_pipeline(const char* wgsl, size_t size, const char* layout, size_t bindings);
void* ferrule_gpu_make_bind_group(void* pipeline, const ferrule::webgpu::BufferRange* ranges,
                                  size_t count);
void ferrule_gpu_release(void* object);
void ferrule_gpu_write(const ferrule::webgpu::BufferRange* to, const void* from);
void ferrule_gpu_submit(const ferrule::webgpu::Command* commands, size_t count);

// These two suspend the module until a promise settles (JavaScript Promise Integration), because a
// page cannot block.
void ferrule_gpu_finish(const ferrule::webgpu::Readback* readbacks, size_t count);
double ferrule_gpu_time(const ferrule::webgpu::Command* dispatches, size_t count);
}
