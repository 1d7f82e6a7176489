// What tests need of the operating system. Each system has it in a subfolder.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace ferrule::testing {

int64_t page_size();
/// Makes any access to these pages, from os::allocate_pages(), a fault.
void forbid_access(void* start, size_t bytes);
uint64_t resident_bytes();

ptrdiff_t threads_in_process();
void set_environment_variable(const char* name, const std::string& value);

/// Makes an empty folder for temporary files, and returns its path.
std::string make_unique_folder();
/// Cuts a file short in place, or extends it with a hole.
void resize_file(const std::string& path, uint64_t size);

}  // namespace ferrule::testing
