#include "support/system.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/check.h"

namespace ferrule::testing {

int64_t page_size() { return sysconf(_SC_PAGESIZE); }

void forbid_access(void* start, size_t bytes) {
  require(mprotect(start, bytes, PROT_NONE) == 0, "cannot protect memory");
}

uint64_t resident_bytes() {
  uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * page_size();
}

ptrdiff_t threads_in_process() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

void set_environment_variable(const char* name, const std::string& value) {
  setenv(name, value.c_str(), 1);
}

std::string make_unique_folder() {
  std::string path = std::filesystem::temp_directory_path() / "ferrule-XXXXXX";
  require(mkdtemp(path.data()) != nullptr, "cannot make the folder {}", path);
  return path;
}

void resize_file(const std::string& path, uint64_t size) {
  std::filesystem::resize_file(path, size);
}

}  // namespace ferrule::testing
