// Errors, as they cross the C boundary.
#pragma once

#include <stdexcept>
#include <string>

#include "base/check.h"
#include "ortapi/abi.h"

struct OrtStatus {
  OrtErrorCode code;
  std::string message;
};

namespace ferrule::ortapi {

/// An error with an explicit code. A ferrule::Error gets the usual code for its kind.
class Refusal : public std::runtime_error {
 public:
  Refusal(OrtErrorCode code, const std::string& message)
      : std::runtime_error(message), code_(code) {}

  OrtErrorCode code() const noexcept { return code_; }

 private:
  OrtErrorCode code_;
};

[[noreturn]] void throw_refusal(OrtErrorCode code, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void refuse(OrtErrorCode code, fmt::format_string<const Args&...> format,
                         const Args&... args) {
  throw_refusal(code, format, fmt::make_format_args(args...));
}

// These never return null, which would mean success. Each message starts with `function`.

/// The status for the exception that is being handled.
OrtStatus* status_of_exception(const char* function) noexcept;
OrtStatus* status_of_missing(const char* function) noexcept;

}  // namespace ferrule::ortapi
