#include "cli/progress.h"

#include "base/check.h"
#include "base/os/console.h"
#include "cli/text.h"

namespace ferrule::cli {

Progress::Progress() : is_terminal_(os::is_terminal(os::Stream::Error)) {}

Callbacks Progress::callbacks() {
  return {.notice =
              [this](const std::string& text) {
                erase_line();
                print_notice(text);
              },
          .progress = [this](const std::string& stage, size_t done,
                             size_t total) { show(stage, done, total); }};
}

void Progress::show(const std::string& stage, size_t done, size_t total) {
  if (stage.empty()) return erase_line();
  const auto now = std::chrono::steady_clock::now();
  const auto interval = std::chrono::milliseconds(is_terminal_ ? 100 : 1000);
  if (now - last_shown_ < interval && (!is_terminal_ || stage == stage_)) return;
  last_shown_ = now;
  stage_ = stage;
  erase_line();
  print_to_stderr("building: {}{}{}", stage, total == 0 ? "" : fmt::format(" {}/{}", done, total),
                  is_terminal_ ? "" : "\n");
  has_line_ = is_terminal_;
}

void Progress::erase_line() {
  if (has_line_) os::erase_terminal_line();
  has_line_ = false;
}

Engine open_engine(const Arguments& arguments) {
  Progress progress;
  return load(arguments.model, {.threads = arguments.threads,
                                .device = arguments.device,
                                .callbacks = progress.callbacks()});
}

BuildOptions build_options(const Arguments& arguments, Progress&& progress) {
  BuildOptions options = arguments.build;
  options.threads = arguments.threads;
  options.callbacks = progress.callbacks();
  return options;
}

ToolOptions tool_options(const Arguments& arguments, Progress&& progress) {
  return {.input_files = arguments.inputs,
          .shapes = arguments.shapes,
          .tolerance = arguments.tolerance,
          .threads = arguments.threads,
          .device = arguments.device,
          .callbacks = progress.callbacks()};
}

}  // namespace ferrule::cli
