// An audit module for glibc's loader (see rtld-audit(7)), which gives a program the libonnxruntime
// beside this file wherever it asks for ONNX Runtime's. LD_PRELOAD cannot do that for a program
// that opens the library by its path. The module uses only the C library, as it is in every
// process.
#include <dlfcn.h>
#include <link.h>

#include <climits>
#include <cstdio>
#include <cstdlib>

#include "names.h"
#include "static_tls.h"

namespace {

char replacement[PATH_MAX];
// The loader calls these functions under its lock.
bool is_loaded = false;
bool has_started = false;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
#pragma GCC visibility push(default)
extern "C" {

/// Zero makes the loader leave the module out, with a message.
unsigned la_version(unsigned version) {
  Dl_info self;
  char path[PATH_MAX];
  // The path is made absolute now, before the program can change its working folder.
  if (dladdr(replacement, &self) == 0 || realpath(self.dli_fname, path) == nullptr) return 0;
  const int folder_length = static_cast<int>(ferrule::ortapi::file_name_in(path) - path);
  const int length =
      std::snprintf(replacement, PATH_MAX, "%.*slibonnxruntime.so.1", folder_length, path);
  if (length >= PATH_MAX) return 0;
  return version < LAV_CURRENT ? version : LAV_CURRENT;
}

char* la_objsearch(const char* name, uintptr_t* /*cookie*/, unsigned stage) {
  // The loader matches a library's symbol versions by the name that was asked for, and aborts if no
  // library has that name. It gives one that is already loaded the further name only if the name is
  // replaced later, in the search of the folders.
  const bool is_too_early = is_loaded && stage == LA_SER_ORIG && std::strchr(name, '/') == nullptr;
  return ferrule::ortapi::names_onnxruntime(name) && !is_too_early ? replacement
                                                                   : const_cast<char*>(name);
}

/// Zero asks for no reports of symbols, so calls cost no more than without the module.
unsigned la_objopen(link_map* library, Lmid_t /*space*/, uintptr_t* /*cookie*/) {
  if (!has_started) ferrule::ortapi::make_room_for_tls(*library);
  is_loaded |= std::strcmp(library->l_name, replacement) == 0;
  return 0;
}

/// The list of libraries is first consistent just before their constructors run.
void la_activity(uintptr_t* /*cookie*/, unsigned change) {
  has_started |= change == LA_ACT_CONSISTENT;
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
