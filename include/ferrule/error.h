#pragma once

#include <stdexcept>
#include <string>

#include "ferrule/export.h"

namespace ferrule {

/// What Ferrule throws. The message names the file, node or input, the cause and the remedy.
class FERRULE_API Error : public std::runtime_error {
 public:
  /// Later releases may add kinds.
  enum class Kind {
    InvalidArgument,  ///< An option, an input or its content cannot be used.
    InvalidModel,     ///< A model or engine is damaged or breaks the rules of its format.
    Unsupported,      ///< Valid, but not something that this build can do.
    File,             ///< A file cannot be opened, read or written.
    Limit,            ///< There is not enough memory, or one of Ferrule's limits is passed.
    Device,           ///< A GPU, its driver or a library is missing, fails or gives a wrong result.
    Cancelled,        ///< The caller stopped the run.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  Kind kind() const noexcept { return kind_; }

 private:
  Kind kind_;
};

}  // namespace ferrule
