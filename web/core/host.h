// What the module imports from JavaScript.
#pragma once

#include <cstddef>

/// Sends JavaScript a JSON message: a notice, progress, or the answer to the current request.
extern "C" void ferrule_tell(const char* text, size_t size);
