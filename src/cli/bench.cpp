#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "backends/cpu/backend.h"
#include "base/byte_size.h"
#include "base/os/machine.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/json.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "cli/steps.h"
#include "cli/text.h"
#include "engine/access.h"
#include "engine/text.h"

namespace ferrule::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// Times are in milliseconds.
struct BenchResult {
  Shapes shapes;
  std::string target;
  int threads = 0;
  double load = 0;
  double first_run = 0;
  /// Sorted.
  std::vector<double> latencies;
  size_t workspace_bytes = 0;
  size_t peak_resident_bytes = 0;

  struct Profile {
    Steps steps;
    double peak_flops = 0;  ///< 0 for a GPU, whose peak is not measured.
  };
  std::optional<Profile> profile;

  double percentile(double percent) const {
    const auto rank = static_cast<size_t>(std::ceil(percent / 100 * latencies.size()));
    return latencies[std::max<size_t>(rank, 1) - 1];
  }
  double mean() const {
    return std::accumulate(latencies.begin(), latencies.end(), 0.0) / latencies.size();
  }
};

constexpr std::pair<const char*, double> kPercentiles[] = {
    {"min", 0}, {"median", 50}, {"p90", 90}, {"p99", 99}, {"max", 100}};

double time_run(Context& context) {
  const auto start = Clock::now();
  context.run();
  return milliseconds(Clock::now() - start);
}

/// Times at least one run: `count` of them, or with a count of 0, as many as fit in `seconds`.
std::vector<double> time_runs(Context& context, size_t count, double seconds) {
  // Bounds the memory that timing a tiny model takes.
  constexpr size_t kMostInADuration = 1'000'000;
  const auto start = Clock::now();
  std::vector<double> times{time_run(context)};
  while (count != 0 ? times.size() < count
                    : times.size() < kMostInADuration &&
                          milliseconds(Clock::now() - start) < 1000 * seconds) {
    times.push_back(time_run(context));
  }
  std::sort(times.begin(), times.end());
  return times;
}

/// Makes the last results the buffers of later runs, as a caller who cares for speed would.
void reuse_outputs(const Engine& engine, Context& context) {
  for (const ValueInfo& output : engine.outputs()) {
    const Value result = context.output(output.name);
    if (result.is_tensor() && context.output_shape(output.name)) {
      context.set_output(output.name, result.tensor());
    }
  }
}

void print_measurement(const BenchResult& measured) {
  std::string latency;
  for (const auto& [name, percent] : kPercentiles) {
    latency += fmt::format("{} {:.3f}, ", name, measured.percentile(percent));
  }
  print_line("inputs", engine::format_shapes(measured.shapes));
  print_line("target", fmt::format("{}, {}", measured.target, counted(measured.threads, "thread")));
  print_line("first result",
             fmt::format("{:.2f} ms: {:.2f} to load, {:.2f} to run",
                         measured.load + measured.first_run, measured.load, measured.first_run));
  print_line("latency, ms", fmt::format("{}mean {:.3f}", latency, measured.mean()));
  print_line("throughput", fmt::format("{:.1f} runs/s over {} runs", 1000 / measured.mean(),
                                       measured.latencies.size()));
  print_line("memory", fmt::format("{} of workspace; the process peaked at {}",
                                   format_bytes(measured.workspace_bytes),
                                   format_bytes(measured.peak_resident_bytes)));
  if (!measured.profile) return;
  const auto& [steps, peak] = *measured.profile;
  if (peak > 0)
    print_line("CPU's peak", fmt::format("{:.1f} GFLOP/s of multiply-adds", peak / 1e9));
  print_profile(steps, peak);
}

Json measurement_json(const BenchResult& measured) {
  Json json;
  json["shapes"] = json_of(measured.shapes);
  json["target"] = measured.target;
  json["threads"] = measured.threads;
  json["load_ms"] = measured.load;
  json["first_run_ms"] = measured.first_run;
  json["first_result_ms"] = measured.load + measured.first_run;
  for (const auto& [name, percent] : kPercentiles) {
    json["latency_ms"][name] = measured.percentile(percent);
  }
  json["latency_ms"]["mean"] = measured.mean();
  json["runs"] = measured.latencies.size();
  json["runs_per_second"] = 1000 / measured.mean();
  json["workspace_bytes"] = measured.workspace_bytes;
  json["peak_resident_bytes"] = measured.peak_resident_bytes;
  if (!measured.profile) return json;
  const auto& [steps, peak] = *measured.profile;
  json["peak_flops_per_second"] = peak > 0 ? Json(peak) : Json();
  Json& list = json["steps"] = Json::array();
  for (const runtime::StepReport& step : steps) {
    Json& entry = list.emplace_back(json_of(step));
    const std::optional<double> share = share_of_peak(step.flops, step.duration, peak);
    entry["ms"] = milliseconds(step.duration);
    entry["share_of_peak"] = share ? Json(*share) : Json();
  }
  return json;
}

}  // namespace

void bench_command(const Arguments& arguments) {
  refuse_to_overwrite(arguments.trace, arguments);
  const auto start = Clock::now();
  const Engine engine = open_engine(engine::Source(arguments.model), arguments);
  Context context(engine);
  BenchResult measured{.threads = engine.threads(), .load = milliseconds(Clock::now() - start)};

  const engine::Core& core = EngineAccess::core(engine);
  Values inputs = read_inputs(core.signature(), arguments);
  const bool some_are_made_up = fill_inputs(core, arguments, inputs);
  for (const auto& [name, value] : inputs) context.set_input(name, value);
  measured.shapes = shapes_of(inputs);
  measured.target = core.program()->backend().target();
  run_with_advice(inputs, some_are_made_up, [&] { measured.first_run = time_run(context); });

  reuse_outputs(engine, context);
  const auto iterations = static_cast<size_t>(arguments.iterations);
  const size_t warm_up_iterations = (iterations + 9) / 10;
  time_runs(context, warm_up_iterations, arguments.duration_seconds / 10);
  measured.latencies = time_runs(context, iterations, arguments.duration_seconds);
  engine::Runner& runner = EngineAccess::runner(context);
  measured.workspace_bytes = runner.held_bytes();
  measured.peak_resident_bytes = os::peak_resident_bytes();

  if (!arguments.trace.empty()) write_trace(runner.profile(), arguments.trace);
  if (arguments.profile) {
    constexpr size_t kMostProfiledRuns = 51;
    // The peak comes last, since a CPU may slow its clock for a while after such a load.
    measured.profile = BenchResult::Profile{
        median_profile(runner, std::min(measured.latencies.size(), kMostProfiledRuns)),
        core.program()->backend().has_device() ? 0 : cpu::measure_peak_flops(engine.threads())};
  }

  if (arguments.json) {
    print_json(measurement_json(measured));
  } else {
    print_measurement(measured);
  }
}

}  // namespace ferrule::cli
