// Tells the user who preloaded this library that the program used ONNX Runtime all the same.
#include <link.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>

#include "ortapi/environment.h"
#include "ortapi/loader/names.h"

namespace ferrule::ortapi {
namespace {

bool holds(const dl_phdr_info& library, const void* address) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - library.dlpi_addr;
  return std::ranges::any_of(
      std::span(library.dlpi_phdr, library.dlpi_phnum), [&](const auto& segment) {
        return segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
      });
}

int report_if_real(dl_phdr_info* library, size_t /*size*/, void* /*state*/) {
  const bool is_module =
      std::string_view(file_name_in(library->dlpi_name)).starts_with("onnxruntime_pybind11_state");
  if (holds(*library, &was_used) || !(is_module || names_onnxruntime(library->dlpi_name))) return 0;
  std::fprintf(stderr,
               "ferrule: this program loaded %s, and never used Ferrule's library. To replace it, "
               "start the program with `python -m ferrule.ort --exec PROGRAM`.\n",
               library->dlpi_name);
  return 1;
}

/// Only at the end is it certain that the program will not use it.
[[gnu::destructor]] void report_bypass() {
  const char* preloaded = std::getenv("LD_PRELOAD");  // NOLINT(concurrency-mt-unsafe)
  if (was_used || preloaded == nullptr || std::strstr(preloaded, "onnxruntime") == nullptr) return;
  dl_iterate_phdr(report_if_real, nullptr);
}

}  // namespace
}  // namespace ferrule::ortapi
