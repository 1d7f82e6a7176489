#include "tools/inspect/trace.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "tools/inspect/json.h"
#include "tools/steps/steps.h"

namespace ferrule::tools {
namespace {

/// A loop's steps have the times of all iterations, so a subgraph's are laid out end to end.
void add_events(const runtime::StepReport& step, double start, Json& events) {
  Json& event = events.emplace_back();
  event["name"] = step.node->op_type;
  event["cat"] = step.kernel;
  event["ph"] = "X";
  event["ts"] = start;
  event["dur"] = 1000 * milliseconds(step.duration);
  event["pid"] = 1;
  event["tid"] = 1;
  event["args"] = json_of(step_of(step));
  for (const runtime::StepReport& inner : step.body_steps) {
    add_events(inner, start, events);
    start += 1000 * milliseconds(inner.duration);
  }
}

}  // namespace

void write_trace(const std::vector<runtime::StepReport>& steps, const std::string& path) {
  auto origin = std::chrono::steady_clock::time_point::max();
  for (const runtime::StepReport& step : steps) origin = std::min(origin, step.start);
  Json trace;
  Json& events = trace["traceEvents"] = Json::array();
  for (const runtime::StepReport& step : steps) {
    add_events(step, 1000 * milliseconds(step.start - origin), events);
  }
  write_file(path, bytes_of(json_text(trace)));
}

}  // namespace ferrule::tools
