#include "support/system.h"

#include <filesystem>
#include <random>

#include "base/check.h"
#include "base/os/folders.h"
#include "base/os/windows/win32.h"

// These need windows.h before them.
#include <psapi.h>
#include <tlhelp32.h>
#include <winioctl.h>

namespace ferrule::testing {

int64_t page_size() {
  SYSTEM_INFO system{};
  GetSystemInfo(&system);
  return system.dwPageSize;
}

void forbid_access(void* start, size_t bytes) {
  DWORD before = 0;
  require(VirtualProtect(start, bytes, PAGE_NOACCESS, &before) != 0, "cannot protect memory");
}

uint64_t resident_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return counters.WorkingSetSize;
}

ptrdiff_t threads_in_process() {
  const os::Handle threads(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0));
  THREADENTRY32 entry{.dwSize = sizeof entry};
  ptrdiff_t count = 0;
  for (BOOL is_found = Thread32First(threads.get(), &entry); is_found != 0;
       is_found = Thread32Next(threads.get(), &entry)) {
    count += entry.th32OwnerProcessID == GetCurrentProcessId() ? 1 : 0;
  }
  return count;
}

void set_environment_variable(const char* name, const std::string& value) {
  SetEnvironmentVariableW(os::to_utf16(name).c_str(), os::to_utf16(value).c_str());
}

std::string make_unique_folder() {
  // No code page has all these characters, so every test of files also tests wide paths.
  std::string path = os::joined_path(std::filesystem::temp_directory_path().string(),
                                     fmt::format("ferrule-é模-{:x}", std::random_device()()));
  require(std::filesystem::create_directory(os::parse_path(path)), "cannot make the folder {}",
          path);
  return path;
}

void resize_file(const std::string& path, uint64_t size) {
  const os::Handle file = os::open_shared(os::extended_path(path), GENERIC_WRITE);
  DWORD unused = 0;
  DeviceIoControl(file.get(), FSCTL_SET_SPARSE, nullptr, 0, nullptr, 0, &unused, nullptr);
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = static_cast<LONGLONG>(size);
  require(SetFileInformationByHandle(file.get(), FileEndOfFileInfo, &end, sizeof end) != 0,
          "cannot resize {}", path);
}

}  // namespace ferrule::testing
