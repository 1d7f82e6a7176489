// The names under which programs ship ONNX Runtime's C library.
#pragma once

#include <cstring>

namespace ferrule::ortapi {

inline const char* file_name_in(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash == nullptr ? path : slash + 1;
}

/// Whether the file is libonnxruntime.so, with or without a version at its end and the hash that
/// auditwheel adds. ONNX Runtime's companions, such as libonnxruntime-genai.so, are not.
inline bool names_onnxruntime(const char* path) {
  constexpr char kStem[] = "libonnxruntime";
  constexpr size_t kHashDigits = 8;
  const char* rest = file_name_in(path);
  if (std::strncmp(rest, kStem, sizeof kStem - 1) != 0) return false;
  rest += sizeof kStem - 1;
  if (*rest == '-' && std::strspn(rest + 1, "0123456789abcdef") == kHashDigits) {
    rest += 1 + kHashDigits;
  }
  if (std::strncmp(rest, ".so", 3) != 0) return false;
  rest += 3;
  return rest[std::strspn(rest, ".0123456789")] == '\0';
}

}  // namespace ferrule::ortapi
