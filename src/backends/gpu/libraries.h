// Finding the libraries that GPU back ends load on demand.
#pragma once

#include <initializer_list>
#include <string>

namespace ferrule::gpu {

/// The path in the environment variable, if that is set. Otherwise the first of `files` that lies
/// beside Ferrule, or else the first one's bare name, for the system to look up.
std::string find_library(const char* variable, std::initializer_list<const char*> files);

}  // namespace ferrule::gpu
