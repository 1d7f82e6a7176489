// Counts two of wgpu-native's functions. It is linked to the library at REAL, which has the rest.
#include <dlfcn.h>
#include <stddef.h>

// Submissions, and dispatches.
int calls[2];

static void* real(const char* name) { return dlsym(dlopen(REAL, RTLD_NOW), name); }

void wgpuQueueSubmit(void* queue, size_t count, void* commands) {
  void (*submit)(void*, size_t, void*) = real(__func__);
  ++calls[0];
  submit(queue, count, commands);
}

void wgpuComputePassEncoderDispatchWorkgroups(void* pass, unsigned x, unsigned y, unsigned z) {
  void (*dispatch)(void*, unsigned, unsigned, unsigned) = real(__func__);
  ++calls[1];
  dispatch(pass, x, y, z);
}
