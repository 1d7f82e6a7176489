#include "quantization/calibration/speed.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <map>

#include "passes/fuse/fuse.h"
#include "quantization/qdq/insert.h"

namespace ferrule::quantization {
namespace {

using Clock = std::chrono::steady_clock;
using Steps = std::vector<runtime::StepReport>;

double seconds_in(Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

/// Calls `run` with an executor of each of two programs in turn, so that other load on the machine
/// affects both alike.
void alternate(const Trials& trials, const runtime::Program& first, const runtime::Program& second,
               FunctionRef<void(size_t which, runtime::Executor&, std::span<Value> outputs)> run) {
  constexpr int kFewestRounds = 5;
  constexpr int kMostRounds = 25;
  constexpr double kEnoughSeconds = 0.5;
  ThreadPool& pool = trials.task().pool;
  std::array<runtime::Executor, 2> executors{runtime::Executor(first, pool),
                                             runtime::Executor(second, pool)};
  const Clock::time_point start = Clock::now();
  for (int round = 0; round < kMostRounds; ++round) {
    if (round >= kFewestRounds && seconds_in(Clock::now() - start) > kEnoughSeconds) break;
    for (size_t which = 0; which < 2; ++which) {
      std::vector<Value> outputs(first.outputs().size());
      run(which, executors.at(which), outputs);
    }
  }
}

/// Each step has the least time that it took.
std::array<Steps, 2> profile_both(const Trials& trials, const runtime::Program& first,
                                  const runtime::Program& second) {
  std::array<Steps, 2> profiles;
  alternate(trials, first, second, [&](size_t which, auto& executor, std::span<Value> outputs) {
    Steps steps = executor.profile(trials.arguments(0), outputs);
    Steps& best = profiles.at(which);
    for (size_t i = 0; i < std::min(steps.size(), best.size()); ++i) {
      steps[i].duration = std::min(steps[i].duration, best[i].duration);
    }
    best = std::move(steps);
  });
  return profiles;
}

/// Whether the first profile is slower by enough to give up a precision that was asked for.
bool is_clearly_slower(const std::array<Steps, 2>& profiles) {
  constexpr double kLeastRatio = 1.03;
  constexpr double kLeastSeconds = 1e-4;
  std::array<double, 2> totals{};
  for (size_t which = 0; which < 2; ++which) {
    for (const auto& step : profiles.at(which)) totals.at(which) += seconds_in(step.duration);
  }
  return totals[0] > std::max(totals[1] * kLeastRatio, totals[1] + kLeastSeconds);
}

/// The time of each layer's steps and of those up to the next layer's. It is empty for a layer that
/// has become part of another's step.
std::vector<std::optional<double>> seconds_by_layer(const Steps& steps,
                                                    const std::vector<Layer>& layers) {
  std::map<std::string, size_t> numbers;
  for (size_t i = 0; i < layers.size(); ++i) {
    numbers[layers[i].name()] = numbers[layers[i].name() + std::string(kQuantizerSuffix)] = i;
  }
  std::vector<std::optional<double>> seconds(layers.size());
  size_t layer = 0;
  for (const runtime::StepReport& step : steps) {
    if (const auto found = numbers.find(step.node->name); found != numbers.end()) {
      layer = found->second;
    }
    seconds[layer] = seconds[layer].value_or(0) + seconds_in(step.duration);
  }
  return seconds;
}

bool is_reduced_step(const runtime::StepReport& step) {
  if (!step.is_on_device)
    return step.kernel.starts_with("int8") || step.kernel.starts_with("bf16") ||
           step.kernel.starts_with("fp16");
  return !passes::is_marked_fp32(*step.node) &&
         (step.kernel.starts_with("cu") || step.kernel == "attention" ||
          step.node->op_type == "Conv");
}

}  // namespace

void keep_slower_layers_in_fp32(const Trials& trials, Decisions& decisions) {
  constexpr double kLeastRatio = 1.1;
  constexpr double kLeastSeconds = 5e-6;
  trials.task().show_progress("timing", 0, 0);
  const std::vector<Layer>& layers = trials.layers();
  const Trials::ProgramPtr program = trials.lower(decisions);
  // A program that fails because of rounding cannot be timed.
  if (std::isinf(trials.error(*program, {0}))) return;
  const std::array<Steps, 2> profiles = profile_both(trials, *program, trials.float_program());
  const auto reduced = seconds_by_layer(profiles[0], layers);
  const auto fp32 = seconds_by_layer(profiles[1], layers);

  // A block's step has the name of its last layer. A step of merged projections has the name of the
  // first.
  Decisions changed = decisions;
  bool has_changed = false;
  for (size_t first = 0, end = 0; first < layers.size(); first = end) {
    double reduced_seconds = 0;
    double fp32_seconds = 0;
    const auto is_merged = [&](size_t i) {
      return !fp32[i] && layers[i].node->input(0) == layers[i - 1].node->input(0);
    };
    for (; end < layers.size() && (fp32_seconds == 0 || is_merged(end)); ++end) {
      reduced_seconds += reduced[end].value_or(0);
      fp32_seconds += fp32[end].value_or(0);
    }
    const double allowed = std::max(kLeastRatio * fp32_seconds, fp32_seconds + kLeastSeconds);
    if (fp32_seconds == 0 || reduced_seconds <= allowed) continue;
    for (LayerDecision& layer : std::span(changed.layers).subspan(first, end - first)) {
      if (layer.is_fp32()) continue;
      layer.fp32_reason = kFp32ForSpeed;
      has_changed = true;
    }
  }
  if (has_changed && is_clearly_slower(profile_both(trials, *program, *trials.lower(changed)))) {
    decisions = std::move(changed);
  }
}

bool is_slower_than_float(const Trials& trials, const runtime::Program& program) {
  return is_clearly_slower(profile_both(trials, program, trials.float_program()));
}

std::pair<double, double> time_beside_float(const Trials& trials, const runtime::Program& program) {
  std::array<double, 2> least{HUGE_VAL, HUGE_VAL};
  alternate(trials, program, trials.float_program(),
            [&](size_t which, auto& executor, std::span<Value> outputs) {
              const Clock::time_point start = Clock::now();
              executor.run(trials.arguments(0), outputs);
              least.at(which) = std::min(least.at(which), seconds_in(Clock::now() - start));
            });
  return {least[0], least[1]};
}

double narrow_share(const Trials& trials, const runtime::Program& program) {
  if (!trials.task().backend) return 0;
  std::vector<Value> outputs(program.outputs().size());
  double reduced = 0;
  double all = 0;
  for (const runtime::StepReport& step :
       runtime::Executor(program, trials.task().pool).profile(trials.arguments(0), outputs)) {
    all += step.flops;
    if (is_reduced_step(step)) reduced += step.flops;
  }
  return all == 0 ? 0 : reduced / all;
}

}  // namespace ferrule::quantization
