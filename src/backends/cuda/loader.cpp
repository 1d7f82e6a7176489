// Finding and loading the plug-in.

#include <filesystem>
#include <stdexcept>

#include "backends/cuda/backend.h"
#include "backends/gpu/libraries.h"
#include "base/os/folders.h"
#include "base/os/shared_library.h"

namespace ferrule::cuda {
namespace {

/// cuDNN compiles some fused kernels with NVRTC. It opens NVRTC by name, and NVRTC opens its
/// builtins by name. In NVIDIA's wheels both lie beside cuBLASLt, where the system does not look,
/// so they are loaded here.
void load_nvrtc(const os::SharedLibrary& plugin) {
  namespace fs = std::filesystem;
  const fs::path cublas = os::file_containing(plugin.symbol("cublasLtCreate"));
  std::error_code ignored;
  const fs::path folder = cublas.parent_path();
  for (const std::string& name : os::names_in(folder, ignored)) {
    if (name != "libnvrtc.so.13" && !name.starts_with("libnvrtc-builtins.so.13.")) continue;
    try {
      if (!os::is_library_loaded(name)) os::SharedLibrary{folder / name};
    } catch (const std::runtime_error&) {
      continue;  // Without NVRTC, cuDNN refuses those engines, and others are used.
    }
  }
}

os::SharedLibrary load_plugin(const std::string& path) try {
  return os::SharedLibrary(path, os::SharedLibrary::Binding::Now);
} catch (const std::runtime_error& error) {
  const std::string cause = error.what();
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

}  // namespace

std::shared_ptr<Device> open_device(int ordinal) {
  const std::string path = gpu::find_library("FERRULE_CUDA_LIBRARY", {"libferrule_cuda.so"});
  // The plug-in is never closed, because its code frees the memory that callers keep.
  const os::SharedLibrary plugin = load_plugin(path);
  auto* open = reinterpret_cast<OpenDevice*>(plugin.symbol(kOpenDeviceName));
  if (open == nullptr) fail(ErrorKind::Device, "{} is not Ferrule's CUDA plug-in", path);
  std::shared_ptr<Device> device(open(ordinal, kPluginVersion));
  load_nvrtc(plugin);
  return device;
}

}  // namespace ferrule::cuda
