// Finding and loading the plug-in.

#include <cstdlib>
#include <filesystem>

#include <stdexcept>

#include "backends/cuda/backend.h"
#include "base/os/shared_library.h"

namespace ferrule::cuda {
namespace {

constexpr const char* kPluginFile = "libferrule_cuda.so";

/// The plug-in's path, or else its bare file name for the system to look up.
std::string plugin_path() {
  namespace fs = std::filesystem;
  const char* given = std::getenv("FERRULE_CUDA_LIBRARY");  // NOLINT(concurrency-mt-unsafe)
  if (given != nullptr && *given != '\0') return given;
  const fs::path own = os::file_containing(kPluginFile);
  const bool is_library = own.filename().string().starts_with("lib");
  std::error_code ignored;
  const fs::path folder =
      (is_library ? fs::canonical(own, ignored) : fs::path(os::program_path())).parent_path();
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
void load_nvrtc(const os::SharedLibrary& plugin) {
  namespace fs = std::filesystem;
  const fs::path cublas = os::file_containing(plugin.symbol("cublasLtCreate"));
  std::error_code ignored;
  const fs::path folder = cublas.parent_path();
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const fs::path& path = entry.path();
    const std::string name = path.filename();
    if (name != "libnvrtc.so.13" && !name.starts_with("libnvrtc-builtins.so.13.")) continue;
    try {
      if (!os::is_library_loaded(name)) os::SharedLibrary{path};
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
  const std::string path = plugin_path();
  // The plug-in is never closed, because its code frees the memory that callers keep.
  const os::SharedLibrary plugin = load_plugin(path);
  auto* open = reinterpret_cast<OpenDevice*>(plugin.symbol(kOpenDeviceName));
  if (open == nullptr) fail(ErrorKind::Device, "{} is not Ferrule's CUDA plug-in", path);
  std::shared_ptr<Device> device(open(ordinal, kPluginVersion));
  load_nvrtc(plugin);
  return device;
}

}  // namespace ferrule::cuda
