#include "cli/vision/watch.h"

#include <nlohmann/json.hpp>

#include "base/check.h"
#include "base/os/console.h"
#include "base/os/process.h"
#include "cli/json.h"
#include "cli/text.h"

namespace ferrule::cli {
namespace {

double frame_rate(const stream::Statistics& all) {
  return all.frames / std::max(all.seconds, 1e-9);
}

std::string headline(const stream::Statistics& all) {
  int64_t drops = 0;
  for (const stream::StageStatistics& stage : all.stages) drops += stage.drops;
  return fmt::format("{} in {:.1f} s, {:.1f} a second{}", counted(all.frames, "frame"), all.seconds,
                     frame_rate(all), drops == 0 ? "" : fmt::format(", {} dropped", drops));
}

std::string statistics_table(const stream::Statistics& all) {
  size_t width = 5;
  for (const stream::StageStatistics& stage : all.stages)
    width = std::max(width, stage.name.size());
  std::string text =
      fmt::format("{}\n{:{}}    frames  latency, ms   longest   batch   queue  deepest    drops\n",
                  headline(all), "stage", width);
  for (const stream::StageStatistics& stage : all.stages) {
    text +=
        fmt::format("{:{}} {:9} {:12.2f} {:9.2f} {:7.1f} {:7.1f} {:8} {:8}\n", stage.name, width,
                    stage.frames, stage.mean_latency * 1e3, stage.max_latency * 1e3,
                    stage.mean_batch, stage.mean_queue_depth, stage.max_queue_depth, stage.drops);
  }
  return text;
}

std::string statistics_json(const stream::Statistics& all) {
  Json json{{"frames", all.frames},
            {"seconds", all.seconds},
            {"frames_per_second", frame_rate(all)},
            {"failures", all.failures}};
  for (const stream::StageStatistics& stage : all.stages) {
    json["stages"].push_back({{"name", stage.name},
                              {"frames", stage.frames},
                              {"mean_latency_ms", stage.mean_latency * 1e3},
                              {"max_latency_ms", stage.max_latency * 1e3},
                              {"mean_batch", stage.mean_batch},
                              {"mean_queue_depth", stage.mean_queue_depth},
                              {"max_queue_depth", stage.max_queue_depth},
                              {"drops", stage.drops}});
  }
  return json_text(json) + "\n";
}

}  // namespace

WatchedPipeline::WatchedPipeline()
    : pipeline_([this](const std::string& text) { show(fmt::format("notice: {}\n", text)); }) {}

void WatchedPipeline::show(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  if (has_line_) os::erase_terminal_line();
  os::print(os::Stream::Error, text);
  has_line_ = !text.empty() && !text.ends_with('\n');
}

void WatchedPipeline::run(bool as_json, bool writes_records_out) {
  // After Ctrl-C, or when the reader of the records goes away, videos must still be finished.
  os::catch_interruptions();
  pipeline_.start();
  constexpr double kTick = 0.1;
  constexpr int kTicksBetweenLines = 50;
  const bool has_own_line = os::is_terminal(os::Stream::Error) &&
                            !(writes_records_out && os::is_terminal(os::Stream::Output));
  try {
    for (int64_t tick = 1; !pipeline_.wait(kTick); ++tick) {
      if (os::was_interrupted()) pipeline_.stop();
      if (has_own_line || tick % kTicksBetweenLines == 0) {
        show(headline(pipeline_.statistics()) + (has_own_line ? "" : "\n"));
      }
    }
  } catch (...) {
    show("");
    throw;
  }
  show("");
  const stream::Statistics all = pipeline_.statistics();
  if (all.frames > 0 || all.failures.empty()) {
    os::print(writes_records_out ? os::Stream::Error : os::Stream::Output,
              as_json ? statistics_json(all) : statistics_table(all));
    std::fflush(stdout);
  }
  if (os::was_interrupted()) {
    show("interrupted; the results so far are written\n");
    os::end_as_interrupted();
  }
  if (all.failures.size() == 1) fail(ErrorKind::File, "{}", all.failures[0]);
  if (!all.failures.empty()) {
    fail(ErrorKind::File, "{} sources failed, as the notices say; the first: {}",
         all.failures.size(), all.failures[0]);
  }
}

}  // namespace ferrule::cli
