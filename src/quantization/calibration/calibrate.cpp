#include "quantization/calibration/calibrate.h"

#include <algorithm>
#include <cmath>

#include "base/notices.h"
#include "quantization/calibration/budget.h"
#include "quantization/calibration/int8_params.h"
#include "quantization/calibration/speed.h"

namespace ferrule::quantization {
namespace {

/// The samples to calibrate on. Every fourth is held out, or the last if there are only two or
/// three.
SampleNumbers calibrating_samples(size_t count) {
  SampleNumbers numbers;
  for (size_t i = 0; i < count; ++i) {
    const bool is_held_out = count < 4 ? i > 0 && i == count - 1 : i % 4 == 3;
    if (!is_held_out) numbers.push_back(i);
  }
  return numbers;
}

bool has_reduced_layer(const Decisions& decisions) {
  return !std::ranges::all_of(decisions.layers, &LayerDecision::is_fp32);
}

void keep_all_fp32(Decisions& decisions) {
  for (LayerDecision& layer : decisions.layers) {
    if (!layer.is_fp32()) layer.fp32_reason = kFp32ForSpeed;
  }
}

void keep_within_budget(const Trials& trials, Decisions& decisions) {
  const CalibrationTask& task = trials.task();
  // A layer that could not be measured here must stay in fp32 on other devices too.
  decisions.others_are_fp32 = true;
  if (!task.backend) keep_all_fp32(decisions);
  if (!has_reduced_layer(decisions)) return;
  keep_slower_layers_in_fp32(trials, decisions);
  if (has_reduced_layer(decisions)) keep_sensitive_layers_in_fp32(trials, decisions);
  if (!has_reduced_layer(decisions) || is_slower_than_float(trials, *trials.lower(decisions))) {
    keep_all_fp32(decisions);
    notify(
        task.options.callbacks,
        fmt::format("within the budget, {} is slower here than fp32, so every layer stays in that.",
                    task.policy.precision));
  }
}

}  // namespace

Decisions calibrate(const CalibrationTask& task, const Decisions& defaults) {
  Decisions decisions = defaults;
  const BuildOptions& options = task.options;
  const Trials trials(task);
  const size_t count = trials.sample_count();
  Measurement measurement{.max_error = options.max_error,
                          .samples = count,
                          .held_out_samples = count,
                          .target = task.fp32_backend->target()};
  if (task.policy.is_int8()) {
    require(count > 1 || !options.max_error,
            "an error budget for int8 needs samples to calibrate on and others to check on, but "
            "there is only one. Give a few dozen");
    const SampleNumbers calibrating = calibrating_samples(count);
    choose_int8_params(trials, calibrating, decisions);
    measurement.held_out_samples -= calibrating.size();
  }
  if (task.policy.is_int8() && !decisions.layers.empty() && !has_reduced_layer(decisions)) {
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
          "use a higher precision",
          options.max_error.value_or(0), task.policy.precision, measurement.error);
  task.show_progress("timing", 0, 0);
  std::tie(measurement.seconds, measurement.float32_seconds) = time_beside_float(trials, *program);
  measurement.narrow_share = narrow_share(trials, *program);
  if (!std::isfinite(measurement.error)) {
    notify(options.callbacks,
           fmt::format("in {}, an output is not finite or has another shape than in fp32. Give an "
                       "error budget, to keep the layers that cause it in fp32.",
                       task.policy.precision));
  }
  decisions.measurement = measurement;
  return decisions;
}

}  // namespace ferrule::quantization
