#include "cli/steps.h"

#include <algorithm>
#include <functional>
#include <map>

#include "base/check.h"
#include "base/function_ref.h"
#include "cli/text.h"

namespace ferrule::cli {
namespace {

/// The shapes of the first two inputs, which determine the cost, and of the first output.
std::string step_shapes(const Step& step) {
  std::string text;
  for (size_t i = 0; i < std::min<size_t>(step.inputs.size(), 2); ++i) {
    text += (i == 0 ? "" : ", ") + step.input_shapes[i];
  }
  return text + " -> " + (step.outputs.empty() ? "" : step.output_shapes[0]);
}

std::string indented_operator(const Step& step) {
  return std::string(2 * static_cast<size_t>(step.depth), ' ') + step.op_type;
}

bool is_on_reference_kernel(const Step& step) { return step.kernel == "reference"; }

bool is_on_gpu(const Step& step) { return !step.device.empty() && step.device != "cpu"; }

std::string marked_kernel(const Step& step) {
  return (is_on_gpu(step) ? step.device + " " : "") + step.kernel +
         (is_on_reference_kernel(step) ? "*" : "");
}

/// The whole run's time and the peak FLOP/s, of which a step's percentages are taken.
struct Timing {
  static constexpr std::string_view kHeads = "       ms % time  GFLOP/s % peak";

  double whole = 0;
  double peak = 0;

  std::string columns(double ms, double flops) const {
    const std::optional<double> rate = share_of_peak(flops, ms, 1e9);
    const std::optional<double> share = share_of_peak(flops, ms, peak);
    return fmt::format("{:9.3f} {:6.1f} {:>8} {:>6}", ms, 100 * ms / std::max(whole, 1e-9),
                       rate ? fmt::format("{:.1f}", *rate) : "",
                       share ? fmt::format("{:.1f}", 100 * *share) : "");
  }
};

void print_step_table(const Steps& steps, std::string_view heads,
                      FunctionRef<std::string(const Step&)> figures_of) {
  size_t operator_width = 8;
  size_t kernel_width = 6;
  size_t shapes_width = 6;
  for (const Step& step : steps) {
    operator_width = std::max(operator_width, indented_operator(step).size());
    kernel_width = std::max(kernel_width, marked_kernel(step).size());
    shapes_width = std::max(shapes_width, step_shapes(step).size());
  }
  const auto print_row = [&](std::string_view number, std::string_view figures,
                             std::string_view op_type, std::string_view kernel,
                             std::string_view shapes, std::string_view name) {
    print_to_stdout("{:>5} {:>9}  {:{}}  {:{}}  {:{}}  {}\n", number, figures, op_type,
                    operator_width, kernel, kernel_width, shapes, shapes_width, name);
  };
  print_to_stdout("\n");
  print_row("step", heads, "operator", "kernel", "shapes", "node");
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    print_row(std::to_string(i), figures_of(step), indented_operator(step), marked_kernel(step),
              step_shapes(step), step.name);
  }
}

void print_footnote(const Steps& steps) {
  const auto count = [&](const auto& holds) { return std::ranges::count_if(steps, holds); };
  if (const auto on_device = count(is_on_gpu)) {
    const auto dynamic = count([](const Step& step) { return step.kernel == "dynamic"; });
    print_to_stdout(
        "\nSteps on the GPU ({}): {}; on the CPU: {}; placed when they run (dynamic): {}.\n",
        std::ranges::find_if(steps, is_on_gpu)->device, on_device,
        std::ssize(steps) - on_device - dynamic, dynamic);
  }
  if (std::any_of(steps.begin(), steps.end(), is_on_reference_kernel)) {
    print_to_stdout("\n* The step has no fast kernel, and runs on the reference kernel.\n");
  }
}

void print_kernel_summary(const Steps& steps, const Timing& timing) {
  struct Total {
    double duration = 0;
    double flops = 0;
    size_t count = 0;
  };
  std::map<std::string, Total> totals;
  double all_flops = 0;
  for (const Step& step : steps) {
    all_flops += step.flops;
    Total& total = totals[step.op_type + " on " + marked_kernel(step)];
    total = {total.duration + step.milliseconds, total.flops + step.flops, total.count + 1};
  }
  std::multimap<double, std::string, std::greater<>> lines;
  for (const auto& [name, total] : totals) {
    lines.emplace(total.duration, fmt::format("{:5} {}  {}\n", total.count,
                                              timing.columns(total.duration, total.flops), name));
  }
  print_to_stdout("\nsteps {}  kernel\n", Timing::kHeads);
  for (const auto& [duration, line] : lines) print_to_stdout("{}", line);
  print_to_stdout("{:5} {}  in all\n", steps.size(), timing.columns(timing.whole, all_flops));
}

}  // namespace

std::optional<double> share_of_peak(double flops, double milliseconds, double peak) {
  if (flops <= 0 || peak <= 0 || milliseconds <= 0) return std::nullopt;
  return flops / (milliseconds / 1000) / peak;
}

void print_steps(const Steps& steps) {
  print_step_table(steps, "MFLOP", [](const Step& step) {
    return step.flops > 0 ? fmt::format("{:.2f}", step.flops / 1e6) : "";
  });
  print_footnote(steps);
}

void print_profile(const Steps& steps, double peak) {
  Timing timing{.peak = peak};
  for (const Step& step : steps) timing.whole += step.milliseconds;
  print_step_table(steps, Timing::kHeads,
                   [&](const Step& step) { return timing.columns(step.milliseconds, step.flops); });
  print_kernel_summary(steps, timing);
  print_footnote(steps);
}

}  // namespace ferrule::cli
