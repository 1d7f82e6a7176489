// Stands in for the Vulkan loader, and passes every call on to it. Once the environment variable
// FAILING_VULKAN_CALL names one of two functions, that one reports that the device is lost, as a
// driver does after it has reset the GPU.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef void* Finder(void* owner, const char* name);
typedef int Call(void*, void*, void*, void*);
enum { kDeviceLost = -4 };

static Finder* find_for_device;
static Call* submit;
static Call* wait_for_semaphores;

static int fails(const char* name) {
  const char* chosen = getenv("FAILING_VULKAN_CALL");
  return chosen != NULL && strcmp(chosen, name) == 0;
}

static int submit_or_fail(void* a, void* b, void* c, void* d) {
  return fails("vkQueueSubmit") ? kDeviceLost : submit(a, b, c, d);
}

static int wait_or_fail(void* a, void* b, void* c, void* d) {
  return fails("vkWaitSemaphores") ? kDeviceLost : wait_for_semaphores(a, b, c, d);
}

static void* find_wrapped(void* device, const char* name) {
  void* real = find_for_device(device, name);
  if (strcmp(name, "vkQueueSubmit") == 0) return submit = real, submit_or_fail;
  if (strcmp(name, "vkWaitSemaphores") == 0) return wait_for_semaphores = real, wait_or_fail;
  return real;
}

void* vkGetInstanceProcAddr(void* instance, const char* name) {
  Finder* find = dlsym(dlopen(getenv("REAL_VULKAN_LOADER"), RTLD_NOW), "vkGetInstanceProcAddr");
  void* real = find(instance, name);
  if (strcmp(name, "vkGetDeviceProcAddr") == 0) return find_for_device = real, find_wrapped;
  return real;
}
