#pragma once

#include <mutex>

#include "ferrule/stream.h"

namespace ferrule::cli {

/// A pipeline at the command line: its notices and progress, Ctrl-C, and its figures at the end.
class WatchedPipeline {
 public:
  WatchedPipeline();

  stream::Pipeline& pipeline() { return pipeline_; }

  void start();
  /// Waits for its end. The figures go to standard error if records take standard output. Throws if
  /// a stage or a source has failed. If a signal has stopped it, the process ends by that signal.
  void finish(bool as_json, bool writes_records_out);

 private:
  /// Erases the line of progress, and prints the text in its place.
  void show(const std::string& text);

  std::mutex mutex_;
  bool has_line_ = false;
  stream::Pipeline pipeline_;
};

}  // namespace ferrule::cli
