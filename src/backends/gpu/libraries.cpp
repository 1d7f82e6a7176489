#include "backends/gpu/libraries.h"

#include <cstdlib>
#include <filesystem>

#include "base/os/file.h"
#include "base/os/folders.h"
#include "base/os/paths.h"
#include "base/os/shared_library.h"

namespace ferrule::gpu {
namespace {

/// Its address tells which file Ferrule was loaded from.
constexpr char kInFerrule = 0;

}  // namespace

std::string find_library(const char* variable, std::initializer_list<const char*> files) {
  namespace fs = std::filesystem;
  const char* given = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  if (given != nullptr && *given != '\0') return given;
  const fs::path own = os::file_containing(&kInFerrule);
  const bool is_library = own.filename().string().starts_with("lib");
  std::error_code ignored;
  const fs::path folder =
      os::parse_path(is_library ? os::real_path(own, ignored) : os::program_path()).parent_path();
  for (const char* file : files) {
    // The library that stands in for ONNX Runtime's is one folder further down.
    for (const char* place : {".", is_library ? ".." : ".", "../lib", "../lib64"}) {
      const fs::path path = folder / place / file;
      if (!folder.empty() && os::status_of(path)) return path.lexically_normal();
    }
  }
  return *files.begin();
}

}  // namespace ferrule::gpu
