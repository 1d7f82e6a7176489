#include "base/os/shared_library.h"

#include <fmt/core.h>

#include <stdexcept>

#include "base/os/system.h"
#include "base/os/windows/win32.h"

namespace ferrule::os {
namespace {

bool is_path(const std::string& file) { return file.find_first_of(kSeparators) != file.npos; }

std::string file_of_module(HMODULE module) {
  return to_utf8(filled_text(
      [&](wchar_t* buffer, DWORD size) { return GetModuleFileNameW(module, buffer, size); }));
}

/// Null if the address is in none.
HMODULE module_containing(const void* address, DWORD flags) {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flags,
                     static_cast<const wchar_t*>(address), &module);
  return module;
}

/// The DLL that holds Ferrule stays after FreeLibrary: its threads, and the values that a program
/// never released, need its code.
[[maybe_unused]] const bool kIsPinned =
    module_containing(&kIsPinned, GET_MODULE_HANDLE_EX_FLAG_PIN) != nullptr;

}  // namespace

// Windows always binds at once. These flags keep the current folder and the PATH out of the search.
SharedLibrary::SharedLibrary(const std::string& file, Binding /*binding*/)
    : handle_(LoadLibraryExW((is_path(file) ? extended_path(file) : to_utf16(file)).c_str(),
                             nullptr,
                             LOAD_LIBRARY_SEARCH_DEFAULT_DIRS |
                                 (is_path(file) ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0))) {
  if (handle_ != nullptr) return;
  const std::error_code error = last_error();
  throw std::runtime_error(fmt::format("{}: {}", file, error.message()));
}

void* SharedLibrary::symbol(const char* name) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), name));
}

std::string library_file_name(std::string_view name, int major_version) {
  return fmt::format("{}-{}.dll", name, major_version);
}

bool is_library_loaded(const std::string& file) {
  return GetModuleHandleW(to_utf16(file).c_str()) != nullptr;
}

std::string file_containing(const void* address) {
  HMODULE module = module_containing(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
  return module == nullptr ? "" : file_of_module(module);
}

std::string program_path() { return file_of_module(nullptr); }

}  // namespace ferrule::os
