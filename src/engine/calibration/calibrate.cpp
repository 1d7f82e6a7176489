#include "engine/calibration/calibrate.h"

#include <algorithm>
#include <cmath>

#include "engine/calibration/budget.h"
#include "engine/calibration/grids.h"
#include "engine/calibration/speed.h"
#include "engine/calibration/stacks.h"
#include "engine/text.h"

namespace ferrule::engine {
namespace {

/// All but every fourth, and all but the last of two or three.
SampleNumbers calibrating_samples(size_t count) {
  SampleNumbers numbers;
  for (size_t i = 0; i < count; ++i) {
    const bool is_held_out = count < 4 ? i > 0 && i == count - 1 : i % 4 == 3;
    if (!is_held_out) numbers.push_back(i);
  }
  return numbers;
}

bool has_narrow_layer(const Decisions& decisions) {
  return !std::ranges::all_of(decisions.layers, &LayerDecision::is_wide);
}

void keep_all_wide(Decisions& decisions) {
  for (LayerDecision& layer : decisions.layers) {
    if (!layer.is_wide()) layer.wide_reason = kWideForSpeed;
  }
}

void keep_within_budget(const Trials& trials, Decisions& decisions) {
  const CalibrationTask& task = trials.task();
  // What could not be measured must not be narrowed elsewhere.
  decisions.others_are_wide = true;
  if (!task.narrow_backend) keep_all_wide(decisions);
  if (!has_narrow_layer(decisions)) return;
  widen_slower_layers(trials, decisions);
  if (has_narrow_layer(decisions)) widen_sensitive_layers(trials, decisions);
  if (!has_narrow_layer(decisions) || is_slower_than_float(trials, *trials.lower(decisions))) {
    keep_all_wide(decisions);
    notify(
        task.options.callbacks,
        fmt::format("within the budget, {} is slower here than fp32, so every layer stays in that.",
                    task.narrowing.precision));
  }
}

}  // namespace

Decisions calibrate(const CalibrationTask& task, const Decisions& plain) {
  Decisions decisions = plain;
  const BuildOptions& options = task.options;
  const Trials trials(task, unstacked_samples(options.calibrate, task.signature, options));
  const size_t count = trials.sample_count();
  Measurement measurement{.max_error = options.max_error,
                          .samples = count,
                          .held_out_samples = count,
                          .target = task.float_backend->target()};
  if (task.narrowing.is_int8()) {
    require(count > 1 || !options.max_error,
            "an error budget for int8 needs samples to calibrate on and others to check on, but "
            "there is only one. Give a few dozen");
    const SampleNumbers calibrating = calibrating_samples(count);
    choose_grids(trials, calibrating, decisions);
    measurement.held_out_samples -= calibrating.size();
  }
  if (task.narrowing.is_int8() && !decisions.layers.empty() && !has_narrow_layer(decisions)) {
    notify(options.callbacks, "no layer could be calibrated, so every layer stays in fp32.");
  }
  if (options.max_error) keep_within_budget(trials, decisions);

  const Trials::ProgramPtr program = trials.lower(decisions);
  for (size_t i = 0; i < count; ++i) {
    task.show_progress("measuring the error", i, count);
    measurement.error = std::max(measurement.error, trials.error(*program, {i}));
  }
  require(measurement.error <= options.max_error.value_or(measurement.error),
          "an error of at most {:g} cannot be had in {}: the best is {:.3g}. Raise the budget, or "
          "use a wider precision",
          options.max_error.value_or(0), task.narrowing.precision, measurement.error);
  task.show_progress("timing", 0, 0);
  std::tie(measurement.seconds, measurement.float32_seconds) = time_beside_float(trials, *program);
  measurement.narrow_share = narrow_share(trials, *program);
  if (!std::isfinite(measurement.error)) {
    notify(options.callbacks,
           fmt::format("in {}, an output is not finite or has another shape than in fp32. Give an "
                       "error budget, to keep the layers that cause it in fp32.",
                       task.narrowing.precision));
  }
  decisions.measurement = measurement;
  return decisions;
}

}  // namespace ferrule::engine
