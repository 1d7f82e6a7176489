#include "backends/webgpu/native/wgpu_api.h"

#include <stdexcept>

#include "backends/gpu/libraries.h"
#include "base/check.h"
#include "base/os/shared_library.h"

namespace ferrule::webgpu::wgpu {
namespace {

constexpr const char* kRemedy = R"(Install Ferrule with `pip install ".[webgpu]"`, )"
                                "or set FERRULE_WGPU_LIBRARY to the library's path";

os::SharedLibrary load_library(const std::string& path) try {
  return os::SharedLibrary(path);
} catch (const std::runtime_error& error) {
  fail(ErrorKind::Device,
       "WebGPU needs the library wgpu-native {}, which cannot be loaded ({}). {}", kMajorVersion,
       error.what(), kRemedy);
}

}  // namespace

Api load_api() {
  const std::string path = gpu::find_library(
      "FERRULE_WGPU_LIBRARY", {"libwgpu_native.so", "../wgpu/resources/libwgpu_native-release.so"});
  const os::SharedLibrary library = load_library(path);
  const auto find = [&](const char* name) {
    void* symbol = library.symbol(name);
    if (symbol == nullptr) {
      fail(ErrorKind::Device, "{} is not wgpu-native: it has no {}. {}", path, name, kRemedy);
    }
    return symbol;
  };
  const uint32_t version = reinterpret_cast<uint32_t (*)()>(find("wgpuGetVersion"))() >> 24;
  if (version != kMajorVersion) {
    fail(ErrorKind::Device, "{} is version {} of wgpu-native, but Ferrule needs version {}. {}",
         path, version, kMajorVersion, kRemedy);
  }
  Api api{};
#define FERRULE_WGPU_FIND(name, ...) \
  api.name = reinterpret_cast<decltype(api.name)>(find("wgpu" #name));
  FERRULE_WGPU_FUNCTIONS(FERRULE_WGPU_FIND)
#undef FERRULE_WGPU_FIND
  return api;
}

}  // namespace ferrule::webgpu::wgpu
