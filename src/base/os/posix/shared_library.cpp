#include "base/os/shared_library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <stdexcept>

#include "base/os/paths.h"

namespace ferrule::os {

SharedLibrary::SharedLibrary(const std::string& file, Binding binding)
    : handle_(dlopen(file.c_str(), RTLD_LOCAL | (binding == Binding::Now ? RTLD_NOW : RTLD_LAZY))) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps a message for each thread.
  if (handle_ == nullptr) throw std::runtime_error(dlerror());
}

void* SharedLibrary::symbol(const char* name) const { return dlsym(handle_, name); }

std::string library_file_name(std::string_view name, int major_version) {
  return fmt::format("lib{}.so.{}", name, major_version);
}

bool is_library_loaded(const std::string& file) {
  return dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr;
}

std::string file_containing(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 && info.dli_fname != nullptr ? info.dli_fname : "";
}

std::string program_path() {
  std::error_code ignored;
  return real_path("/proc/self/exe", ignored);
}

}  // namespace ferrule::os
