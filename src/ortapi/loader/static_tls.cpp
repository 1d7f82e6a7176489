#include "static_tls.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

// NOLINTBEGIN(concurrency-mt-unsafe): the process has one thread before it starts.
namespace ferrule::ortapi {
namespace {

constexpr char kTunable[] = "glibc.rtld.optional_static_tls=";
/// What glibc keeps without that setting.
constexpr size_t kDefaultSpareBytes = 512;

char** program_arguments = nullptr;
size_t needed_bytes = 0;

[[gnu::constructor]] void keep_arguments(int /*count*/, char** arguments) {
  program_arguments = arguments;
}

size_t static_tls_bytes(const link_map& library) {
  bool is_static = false;
  for (const auto* entry = library.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    is_static |= entry->d_tag == DT_FLAGS && (entry->d_un.d_val & DF_STATIC_TLS) != 0;
  }
  // The program's own is laid out in time, and a prelinked library's header is not at its base.
  if (!is_static || library.l_name[0] == '\0' || library.l_addr == 0) return 0;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives the address as a number.
  const auto* base = reinterpret_cast<const char*>(library.l_addr);
  const auto& header = *reinterpret_cast<const ElfW(Ehdr)*>(base);
  const auto* segments = reinterpret_cast<const ElfW(Phdr)*>(base + header.e_phoff);
  for (size_t i = 0; i < header.e_phnum; ++i) {
    if (segments[i].p_type == PT_TLS) return segments[i].p_memsz + segments[i].p_align;
  }
  return 0;
}

/// The last setting in the list is the one that counts.
size_t spare_bytes(const char* tunables) {
  size_t bytes = kDefaultSpareBytes;
  while ((tunables = std::strstr(tunables, kTunable)) != nullptr) {
    tunables += sizeof kTunable - 1;
    bytes = std::strtoul(tunables, nullptr, 0);
  }
  return bytes;
}

}  // namespace

void make_room_for_tls(const link_map& library) {
  needed_bytes += static_tls_bytes(library);
  const char* given = std::getenv("GLIBC_TUNABLES");
  const char* tunables = given == nullptr ? "" : given;
  // Without a base, the loader was started as the program, and has taken some of the arguments.
  if (needed_bytes <= spare_bytes(tunables) || getauxval(AT_BASE) == 0) return;

  char program[PATH_MAX];
  char setting[PATH_MAX];
  // The default is added, for the libraries that the program opens later.
  const int length =
      std::snprintf(setting, sizeof setting, "%s%s%s%zu", tunables, *tunables == '\0' ? "" : ":",
                    kTunable, needed_bytes + kDefaultSpareBytes);
  if (length >= PATH_MAX || realpath("/proc/self/exe", program) == nullptr) return;
  if (setenv("GLIBC_TUNABLES", setting, 1) == 0) execv(program, program_arguments);
}

}  // namespace ferrule::ortapi
// NOLINTEND(concurrency-mt-unsafe)
