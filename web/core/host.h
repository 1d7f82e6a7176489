// What the module imports from JavaScript.
#pragma once

#include <cstddef>

/// Hands over a JSON text: a notice, progress, or the answer to the request in hand.
extern "C" void ferrule_tell(const char* text, size_t size);
