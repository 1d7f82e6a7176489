// FERRULE_API marks what the shared library exports.
#pragma once

#ifndef _WIN32
#define FERRULE_API __attribute__((visibility("default")))
#elif defined(FERRULE_EXPORTS)
#define FERRULE_API __attribute__((dllexport))
#else
// No data is exported, so the import library's thunks are all that a program needs.
#define FERRULE_API
#endif

#ifdef _WIN32
#include <version>
// Strings, vectors and exceptions cross the DLL's boundary, and either side may free them.
#if !defined(__GLIBCXX__) || defined(_UCRT)
#error \
    "ferrule.dll needs MinGW-w64 with libstdc++ and msvcrt. Other compilers can use onnxruntime.dll."
#endif
#endif
