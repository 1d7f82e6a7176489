// Loading shared libraries at run time.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ferrule::os {

/// A loaded library. It is never unloaded, because callers may keep memory that its code frees.
class SharedLibrary {
 public:
  /// When the library's own imports are resolved. With Now, a missing one fails the load.
  enum class Binding : uint8_t { Lazy, Now };

  /// `file` is a path, or a file name for the system to search for. Throws std::runtime_error with
  /// the loader's message.
  explicit SharedLibrary(const std::string& file, Binding binding = Binding::Lazy);

  /// On POSIX, also searches the libraries that this one depends on. Null if there is no such
  /// symbol.
  void* symbol(const char* name) const;

 private:
  void* handle_;
};

/// The system's file name for a major version of a library, such as "libavutil.so.57".
std::string library_file_name(std::string_view name, int major_version);

bool is_library_loaded(const std::string& file);

/// The library that contains an address, by the path that loaded it. For the program itself, this
/// is only the name that it was started by. Empty if the address is in neither.
std::string file_containing(const void* address);

/// The running program's absolute path; empty if it is unknown.
std::string program_path();

}  // namespace ferrule::os
