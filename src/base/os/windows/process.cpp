#include "base/os/process.h"

#include <atomic>

#include "base/os/windows/win32.h"

// This needs windows.h before it.
#include <tlhelp32.h>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): no header has these.
extern "C" int __wgetmainargs(int* count, wchar_t*** arguments, wchar_t*** environment,
                              int expands_wildcards, int* startup);
extern "C" BOOLEAN NTAPI RtlDllShutdownInProgress();
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace ferrule::os {
namespace {

/// 0 until the first interruption.
std::atomic<int64_t> interrupted_at = 0;

/// Windows calls this on a new thread. Returning FALSE ends the process.
BOOL WINAPI on_console_event(DWORD event) {
  constexpr int64_t kMillisecondsOfOneRequest = 1000;
  const int64_t now = coarse_milliseconds();
  int64_t first = 0;
  const bool is_first = interrupted_at.compare_exchange_strong(first, now);
  // When the window is closed, the process ends on return from here, or after a few seconds.
  if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) Sleep(INFINITE);
  return is_first || now - first < kMillisecondsOfOneRequest ? TRUE : FALSE;
}

}  // namespace

std::vector<std::string> program_arguments(int /*argc*/, char** /*argv*/) {
  // Those of main() are in the ANSI code page, which has lost most characters.
  int count = 0;
  wchar_t** wide = nullptr;
  wchar_t** environment = nullptr;
  int startup = 0;
  if (__wgetmainargs(&count, &wide, &environment, 1, &startup) < 0) throw std::bad_alloc();
  std::vector<std::string> arguments(count);
  for (int i = 0; i < count; ++i) arguments[i] = to_utf8(wide[i]);
  return arguments;
}

std::string environment_variable(const char* name) {
  const std::wstring wide = to_utf16(name);
  return to_utf8(filled_text([&](wchar_t* buffer, DWORD size) {
    return GetEnvironmentVariableW(wide.c_str(), buffer, size);
  }));
}

void on_fork(void (* /*before*/)(), void (* /*in_parent*/)(), void (* /*in_child*/)()) {}

bool has_killed_other_threads() { return RtlDllShutdownInProgress() != 0; }

bool is_main_thread() {
  // Windows lists a process's threads in the order of their starts.
  static const DWORD first = [] {
    const Handle threads(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0));
    THREADENTRY32 entry{.dwSize = sizeof entry};
    BOOL is_found = Thread32First(threads.get(), &entry);
    while (is_found != 0 && entry.th32OwnerProcessID != GetCurrentProcessId()) {
      is_found = Thread32Next(threads.get(), &entry);
    }
    return is_found != 0 ? entry.th32ThreadID : 0;
  }();
  return GetCurrentThreadId() == first;
}

int64_t coarse_milliseconds() { return static_cast<int64_t>(GetTickCount64()); }

void catch_interruptions() { SetConsoleCtrlHandler(on_console_event, TRUE); }

bool was_interrupted() { return interrupted_at != 0; }

void end_as_interrupted() { TerminateProcess(GetCurrentProcess(), STATUS_CONTROL_C_EXIT); }

}  // namespace ferrule::os
