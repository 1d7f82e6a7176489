#include "cli/steps.h"

#include <algorithm>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/json.h"

namespace ferrule::cli {
namespace {

using Duration = std::chrono::steady_clock::duration;

std::string shape_text(const ir::Fact& fact) { return fact.shape ? to_string(*fact.shape) : "?"; }

/// The first two inputs, which are the ones that set the work, and the first output.
std::string step_shapes(const runtime::StepReport& step) {
  std::string text;
  for (size_t i = 0; i < std::min<size_t>(step.inputs.size(), 2); ++i) {
    text += (i == 0 ? "" : ", ") + shape_text(step.inputs[i]);
  }
  return text + " -> " + (step.outputs.empty() ? "" : shape_text(step.outputs[0]));
}

bool is_on_reference_kernel(const runtime::StepReport& step) { return step.kernel == "reference"; }

std::string marked_kernel(const runtime::StepReport& step) {
  return (step.is_on_device ? step.device + " " : "") + step.kernel +
         (is_on_reference_kernel(step) ? "*" : "");
}

/// What a step's time is set against.
struct Timing {
  static constexpr std::string_view kHeads = "       ms % time  GFLOP/s % peak";

  Duration whole{};
  double peak = 0;

  std::string columns(Duration duration, double flops) const {
    const double ms = milliseconds(duration);
    const std::optional<double> rate = share_of_peak(flops, duration, 1e9);
    const std::optional<double> share = share_of_peak(flops, duration, peak);
    return fmt::format(
        "{:9.3f} {:6.1f} {:>8} {:>6}", ms, 100 * ms / std::max(milliseconds(whole), 1e-9),
        rate ? fmt::format("{:.1f}", *rate) : "", share ? fmt::format("{:.1f}", 100 * *share) : "");
  }
};

void print_step_table(const Steps& steps, std::string_view heads,
                      FunctionRef<std::string(const runtime::StepReport&)> figures_of) {
  size_t operator_width = 8;
  size_t kernel_width = 6;
  size_t shapes_width = 6;
  for (const runtime::StepReport& step : steps) {
    operator_width = std::max(operator_width, step.node->op_type.size());
    kernel_width = std::max(kernel_width, marked_kernel(step).size());
    shapes_width = std::max(shapes_width, step_shapes(step).size());
  }
  const auto print_row = [&](std::string_view number, std::string_view figures,
                             std::string_view op_type, std::string_view kernel,
                             std::string_view shapes, std::string_view name) {
    fmt::print("{:>5} {:>9}  {:{}}  {:{}}  {:{}}  {}\n", number, figures, op_type, operator_width,
               kernel, kernel_width, shapes, shapes_width, name);
  };
  fmt::print("\n");
  print_row("step", heads, "operator", "kernel", "shapes", "node");
  for (size_t i = 0; i < steps.size(); ++i) {
    const runtime::StepReport& step = steps[i];
    print_row(std::to_string(i), figures_of(step), step.node->op_type, marked_kernel(step),
              step_shapes(step), step.node->name);
  }
}

void print_footnote(const Steps& steps) {
  const auto count = [&](const auto& holds) { return std::ranges::count_if(steps, holds); };
  if (const auto on_device = count(std::mem_fn(&runtime::StepReport::is_on_device))) {
    const auto dynamic =
        count([](const runtime::StepReport& step) { return step.kernel == "dynamic"; });
    fmt::print("\nSteps on the GPU ({}): {}; on the CPU: {}; placed when they run (dynamic): {}.\n",
               std::ranges::find_if(steps, &runtime::StepReport::is_on_device)->device, on_device,
               std::ssize(steps) - on_device - dynamic, dynamic);
  }
  if (std::any_of(steps.begin(), steps.end(), is_on_reference_kernel)) {
    fmt::print("\n* The step has no fast kernel, and runs on the plain one.\n");
  }
}

void print_kernel_summary(const Steps& steps, const Timing& timing) {
  struct Total {
    Duration duration{};
    double flops = 0;
    size_t count = 0;
  };
  std::map<std::string, Total> totals;
  for (const runtime::StepReport& step : steps) {
    Total& total = totals[step.node->op_type + " on " + marked_kernel(step)];
    total = {total.duration + step.duration, total.flops + step.flops, total.count + 1};
  }
  std::multimap<Duration, std::string, std::greater<>> lines;
  for (const auto& [name, total] : totals) {
    lines.emplace(total.duration, fmt::format("{:5} {}  {}\n", total.count,
                                              timing.columns(total.duration, total.flops), name));
  }
  fmt::print("\nsteps {}  kernel\n", Timing::kHeads);
  for (const auto& [duration, line] : lines) fmt::print("{}", line);
  fmt::print("{:5} {}  in all\n", steps.size(), timing.columns(timing.whole, total_flops(steps)));
}

}  // namespace

double milliseconds(Duration duration) {
  return std::chrono::duration<double, std::milli>(duration).count();
}

double total_flops(const Steps& steps) {
  double flops = 0;
  for (const runtime::StepReport& step : steps) flops += step.flops;
  return flops;
}

Steps median_profile(engine::Runner& runner, size_t runs) {
  Steps steps = runner.profile();
  std::vector<std::vector<Duration>> times(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) times[i].push_back(steps[i].duration);
  for (size_t run = 1; run < runs; ++run) {
    // A model with random operators may take another path each time.
    const Steps again = runner.profile();
    for (size_t i = 0; i < std::min(steps.size(), again.size()); ++i) {
      if (again[i].node == steps[i].node) times[i].push_back(again[i].duration);
    }
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    std::sort(times[i].begin(), times[i].end());
    steps[i].duration = times[i][times[i].size() / 2];
  }
  return steps;
}

std::optional<double> share_of_peak(double flops, Duration duration, double peak) {
  if (flops <= 0 || peak <= 0 || duration <= Duration::zero()) return std::nullopt;
  return flops / std::chrono::duration<double>(duration).count() / peak;
}

void print_steps(const Steps& steps) {
  print_step_table(steps, "MFLOP", [](const runtime::StepReport& step) {
    return step.flops > 0 ? fmt::format("{:.2f}", step.flops / 1e6) : "";
  });
  print_footnote(steps);
}

void print_profile(const Steps& steps, double peak) {
  Timing timing{.peak = peak};
  for (const runtime::StepReport& step : steps) timing.whole += step.duration;
  print_step_table(steps, Timing::kHeads, [&](const runtime::StepReport& step) {
    return timing.columns(step.duration, step.flops);
  });
  print_kernel_summary(steps, timing);
  print_footnote(steps);
}

void write_trace(const Steps& steps, const std::string& path) {
  auto origin = std::chrono::steady_clock::time_point::max();
  for (const runtime::StepReport& step : steps) origin = std::min(origin, step.start);
  Json trace;
  Json& events = trace["traceEvents"] = Json::array();
  for (const runtime::StepReport& step : steps) {
    Json& event = events.emplace_back();
    event["name"] = step.node->op_type;
    event["cat"] = step.kernel;
    event["ph"] = "X";
    event["ts"] = 1000 * milliseconds(step.start - origin);
    event["dur"] = 1000 * milliseconds(step.duration);
    event["pid"] = 1;
    event["tid"] = 1;
    event["args"] = json_of(step);
  }
  write_file(path, bytes_of(json_text(trace)));
}

}  // namespace ferrule::cli
