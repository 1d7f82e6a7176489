#include "base/os/locked_folder.h"

#include <fmt/core.h>

#include "base/os/windows/win32.h"

namespace ferrule::os {

// A folder cannot be locked, so a mutex is named after it. It serves one machine.
LockedFolder::LockedFolder(const std::string& path) {
  const std::optional<FileStatus> status = status_of(path);
  if (!status) return;
  const std::wstring name =
      to_utf16(fmt::format(R"(Global\ferrule-folder-{:x}-{:x})", status->id[0], status->id[1]));
  Handle mutex(CreateMutexW(nullptr, FALSE, name.c_str()));
  // A mutex whose holder was killed is abandoned, and is acquired all the same.
  if (mutex && WaitForSingleObject(mutex.get(), INFINITE) != WAIT_FAILED) {
    handle_ = as_number(std::move(mutex));
  }
}

LockedFolder::~LockedFolder() {
  if (handle_ == kNone) return;
  ReleaseMutex(as_handle(handle_));
  CloseHandle(as_handle(handle_));
}

// NTFS journals the changes to a folder in their order.
void LockedFolder::sync() const {}

}  // namespace ferrule::os
