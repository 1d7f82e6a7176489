#pragma once

#include <chrono>
#include <string>

#include "cli/arguments.h"
#include "ferrule/tools.h"

namespace ferrule::cli {

/// Shows a build's notices and progress on standard error. A terminal gets one line that is erased
/// at the end; anything else gets a line a second, so a short build prints nothing.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase_line(); }

  /// The callbacks refer to this object, which must outlive their use.
  Callbacks callbacks();

 private:
  void show(const std::string& stage, size_t done, size_t total);
  void erase_line();

  bool is_terminal_;
  bool has_line_ = false;
  std::string stage_;
  std::chrono::steady_clock::time_point last_shown_ = std::chrono::steady_clock::now();
};

/// ferrule::load, showing progress.
Engine open_engine(const Arguments& arguments);

/// The flags of a build. The callbacks refer to `progress`.
BuildOptions build_options(const Arguments& arguments, Progress&& progress);
/// The flags that all tools share. The callbacks refer to `progress`.
ToolOptions tool_options(const Arguments& arguments, Progress&& progress);

}  // namespace ferrule::cli
