#pragma once

#include <mutex>

#include "ferrule/stream.h"

namespace ferrule::cli {

/// Runs a pipeline for a command: prints notices, progress and statistics, and handles Ctrl-C.
class WatchedPipeline {
 public:
  WatchedPipeline();

  stream::Pipeline& pipeline() { return pipeline_; }

  /// Starts the pipeline and waits for it to finish. The statistics go to standard error if the
  /// records go to standard output. Throws if a stage or a source has failed. If a signal has
  /// stopped the pipeline, the process ends by that signal.
  void run(bool as_json, bool writes_records_out);

 private:
  /// Erases the progress line, and prints the text in its place.
  void show(const std::string& text);

  std::mutex mutex_;
  bool has_line_ = false;
  stream::Pipeline pipeline_;
};

}  // namespace ferrule::cli
