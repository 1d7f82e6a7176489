#include <algorithm>
#include <chrono>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/byte_size.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "cli/steps.h"
#include "cli/text.h"

namespace ferrule::cli {
namespace {

/// Times are in milliseconds.
struct BenchResult : Benchmark {
  int threads = 0;
  double load = 0;
  bool has_profile = false;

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

void print_measurement(const BenchResult& measured) {
  std::string latency;
  for (const auto& [name, percent] : kPercentiles) {
    latency += fmt::format("{} {:.3f}, ", name, measured.percentile(percent));
  }
  print_line("inputs", to_string(measured.shapes));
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
  if (!measured.has_profile) return;
  const double peak = measured.peak_flops;
  if (peak > 0)
    print_line("CPU's peak", fmt::format("{:.1f} GFLOP/s of multiply-adds", peak / 1e9));
  print_profile(measured.steps, peak);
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
  if (!measured.has_profile) return json;
  const double peak = measured.peak_flops;
  json["peak_flops_per_second"] = peak > 0 ? Json(peak) : Json();
  Json& list = json["steps"] = Json::array();
  for (const Step& step : measured.steps) {
    Json& entry = list.emplace_back(json_of(step));
    const std::optional<double> share = share_of_peak(step.flops, step.milliseconds, peak);
    entry["depth"] = step.depth;
    entry["ms"] = step.milliseconds;
    entry["share_of_peak"] = share ? Json(*share) : Json();
  }
  return json;
}

}  // namespace

void bench_command(const Arguments& arguments) {
  refuse_to_overwrite(arguments.trace, arguments);
  const auto start = std::chrono::steady_clock::now();
  const Engine engine = open_engine(arguments);
  const std::chrono::duration<double, std::milli> loading =
      std::chrono::steady_clock::now() - start;
  const BenchmarkOptions timing{.seconds = arguments.duration_seconds,
                                .iterations = static_cast<size_t>(arguments.iterations),
                                .profile = arguments.profile,
                                .trace = arguments.trace};
  const BenchResult measured{benchmark(engine, timing, tool_options(arguments, Progress())),
                             engine.threads(), loading.count(), arguments.profile};
  if (arguments.json) {
    print_json(measurement_json(measured));
  } else {
    print_measurement(measured);
  }
}

}  // namespace ferrule::cli
