// Finding and loading the plug-in.
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "backends/cuda/backend.h"

namespace ferrule::cuda {
namespace {

constexpr const char* kPluginFile = "libferrule_cuda.so";

/// The plug-in's path, or else its bare file name for the system to look up.
std::string plugin_path() {
  namespace fs = std::filesystem;
  const char* given = std::getenv("FERRULE_CUDA_LIBRARY");  // NOLINT(concurrency-mt-unsafe)
  if (given != nullptr && *given != '\0') return given;
  Dl_info own{};
  dladdr(kPluginFile, &own);
  // For a program, dladdr gives only the name that it was started by.
  const bool is_library =
      own.dli_fname != nullptr && fs::path(own.dli_fname).filename().string().starts_with("lib");
  std::error_code ignored;
  const fs::path folder =
      fs::canonical(is_library ? own.dli_fname : "/proc/self/exe", ignored).parent_path();
  // The library that stands in for ONNX Runtime's is one folder further down.
  for (const char* place : {".", is_library ? ".." : ".", "../lib", "../lib64"}) {
    const fs::path path = folder / place / kPluginFile;
    if (!folder.empty() && fs::exists(path, ignored)) return path.lexically_normal();
  }
  return kPluginFile;
}

/// cuDNN compiles some fused kernels with NVRTC. It opens NVRTC by name, and NVRTC opens its
/// builtins by name. In NVIDIA's wheels both lie beside cuBLASLt, where the system does not look,
/// so they are loaded here.
void load_nvrtc(void* plugin) {
  namespace fs = std::filesystem;
  Dl_info cublas{};
  if (dladdr(dlsym(plugin, "cublasLtCreate"), &cublas) == 0) return;
  std::error_code ignored;
  const fs::path folder = fs::path(cublas.dli_fname).parent_path();
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const fs::path& path = entry.path();
    const std::string name = path.filename();
    if (name != "libnvrtc.so.13" && !name.starts_with("libnvrtc-builtins.so.13.")) continue;
    // If this fails, cuDNN refuses the engines that need NVRTC, and others are used.
    if (dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) == nullptr) dlopen(path.c_str(), RTLD_LAZY);
  }
}

}  // namespace

std::shared_ptr<Device> open_device(int ordinal) {
  const std::string path = plugin_path();
  // The plug-in is never closed, because its code frees the memory that callers keep.
  void* plugin = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (plugin == nullptr) {
    const std::string cause = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc's is per thread.
    if (cause.starts_with(path + ":")) {
      fail(ErrorKind::Device,
           "Ferrule's CUDA plug-in cannot be loaded ({}). Build Ferrule where nvcc, cuBLAS and "
           "cuDNN are installed, or set FERRULE_CUDA_LIBRARY to the plug-in's path",
           cause);
    }
    fail(ErrorKind::Device,
         "a library that the CUDA plug-in needs cannot be loaded ({}). Install it, or add its "
         "folder to LD_LIBRARY_PATH",
         cause);
  }
  auto* open = reinterpret_cast<OpenDevice*>(dlsym(plugin, kOpenDeviceName));
  if (open == nullptr) fail(ErrorKind::Device, "{} is not Ferrule's CUDA plug-in", path);
  std::shared_ptr<Device> device(open(ordinal, kPluginVersion));
  load_nvrtc(plugin);
  return device;
}

}  // namespace ferrule::cuda
