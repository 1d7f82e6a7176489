#include "quantization/calibration/int8_params.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "quantization/calibration/statistics.h"
#include "quantization/policy/layer_weights.h"

namespace ferrule::quantization {
namespace {

/// A tensor that quantized layers of one kind read.
struct WatchedInput {
  ir::Variable* variable;
  bool is_image;
  std::vector<size_t> readers;
  Moments moments;
  std::vector<int> smoothing;
  std::optional<Histogram> histogram;

  std::vector<float> factors() const {
    return smoothing_scales(smoothing, std::ssize(moments.channels));
  }
};

std::vector<WatchedInput> inputs_to_watch(const Trials& trials, Decisions& decisions) {
  std::vector<WatchedInput> inputs;
  std::map<std::pair<const ir::Variable*, bool>, size_t> places;
  for (size_t i = 0; i < trials.layers().size(); ++i) {
    const Layer& layer = trials.layers()[i];
    const bool is_image = layer.kind == Layer::Kind::Convolution;
    if (decisions.layers[i].is_fp32()) continue;
    if (layer.graph != &trials.task().graph) {
      if (is_image) decisions.layers[i].fp32_reason = kFp32Unseen;
      continue;
    }
    ir::Variable* x = layer.node->input(0);
    const auto [place, is_new] = places.try_emplace({x, is_image}, inputs.size());
    if (is_new) inputs.push_back({x, is_image});
    inputs[place->second].readers.push_back(i);
  }
  return inputs;
}

/// The squared error that rounding the input and the weights adds to a row of a layer's results.
double rounding_noise(const LayerWeights& weights, const Moments& moments,
                      std::span<const float> factors) {
  const auto square = [](double x) { return x * x; };
  double weight_power = 0;
  weights.for_each([&](float weight, int64_t /*out*/, int64_t in) {
    weight_power += square(weight * factors[in]);
  });
  double unit_power = 0;
  for (const float unit : weight_units(weights, factors))
    unit_power += unit == 1 ? 0 : square(unit);
  double input_power = 0;
  for (size_t i = 0; i < factors.size(); ++i) {
    input_power += moments.channels[i].sum_of_squares / moments.count / square(factors[i]);
  }
  const auto [low, high] = moments.range(factors);
  return (square((high - low) / UINT8_MAX) * weight_power + unit_power * input_power) / 12;
}

/// SmoothQuant (Xiao et al., 2023). A few outlier channels leave the others only a few quantized
/// values, so part of their magnitude is moved into the weights. No channel is scaled up, because
/// one that was small on the samples may not always be.
std::vector<int> choose_smoothing(const WatchedInput& input, const std::vector<Layer>& layers) {
  // Smoothing costs a pass over the input, so it must cut the noise to at most this share.
  constexpr double kWorthwhile = 0.6;
  constexpr double kMostSmoothing = 160;
  std::vector<float> peaks;
  for (const ChannelMoments& channel : input.moments.channels) {
    if (channel.peak() > 0) peaks.push_back(channel.peak());
  }
  if (peaks.empty()) return {};
  std::ranges::sort(peaks);
  const double usual = peaks[peaks.size() / 2];
  const auto noise_with = [&](const std::vector<int>& smoothing) {
    const auto factors = smoothing_scales(smoothing, std::ssize(input.moments.channels));
    double noise = 0;
    for (const size_t reader : input.readers) {
      noise += rounding_noise(LayerWeights(layers[reader]), input.moments, factors);
    }
    return noise;
  };
  std::vector<int> best;
  double least = kWorthwhile * noise_with(best);
  for (const double share : {0.25, 0.5, 0.75, 1.0}) {
    std::vector<int> smoothing;
    for (const ChannelMoments& channel : input.moments.channels) {
      const double excess = 4 * share * std::log2(std::max(channel.peak() / usual, 1.0));
      smoothing.push_back(static_cast<int>(std::lround(std::min(excess, kMostSmoothing))));
    }
    if (const double noise = noise_with(smoothing); noise < least) {
      least = noise;
      best = std::move(smoothing);
    }
  }
  return best;
}

/// Rounds to three significant digits, which keeps the engine file short.
double shortened(double number) {
  if (std::abs(number) < 1e-15) return 0;
  const double power = std::pow(10, 2 - std::floor(std::log10(std::abs(number))));
  return std::round(number * power) / power;
}

/// Bias correction (Nagel et al., 2019): cancels the mean error that rounding the weights causes.
std::vector<double> bias_correction_for(const LayerWeights& weights, const WatchedInput& input) {
  const std::vector<float> factors = input.factors();
  const std::vector<float> units = weight_units(weights, factors);
  const Tensor quantized = rounded_weights(weights, factors, units);
  std::vector<double> means;
  for (const ChannelMoments& channel : input.moments.channels) {
    means.push_back(channel.sum / input.moments.count / factors[means.size()]);
  }
  std::vector<double> bias_correction(units.size());
  const auto* value = quantized.data<int8_t>();
  weights.for_each([&](float weight, int64_t out, int64_t in) {
    const float rounded = static_cast<float>(*value++) * std::abs(units[out]);
    bias_correction[out] += (weight * factors[in] - rounded) * means[in];
  });
  for (size_t i = 0; i < bias_correction.size(); ++i)
    bias_correction[i] = shortened(bias_correction[i] / units[i]);
  return bias_correction;
}

/// Whether an input was always empty or zero, which says nothing of its range.
bool is_unseen(const Moments& moments) {
  return moments.count == 0 ||
         std::ranges::all_of(moments.channels,
                             [](const ChannelMoments& each) { return each.sum_of_squares == 0; });
}

}  // namespace

void choose_int8_params(const Trials& trials, const SampleNumbers& samples, Decisions& decisions) {
  const CalibrationTask& task = trials.task();
  std::vector<WatchedInput> inputs = inputs_to_watch(trials, decisions);
  if (inputs.empty()) return;
  std::vector<ir::Variable*> variables(inputs.size());
  std::ranges::transform(inputs, variables.begin(), &WatchedInput::variable);
  const Trials::ProgramPtr program = trials.lower_showing(variables);
  runtime::Executor executor(*program, task.pool);
  const auto for_each_input = [&](FunctionRef<void(WatchedInput&, size_t)> action) {
    Team(task.pool).for_each(std::ssize(inputs), [&](int64_t i, int) { action(inputs[i], i); });
  };
  const size_t passes = std::ranges::any_of(inputs, &WatchedInput::is_image) ? 2 : 1;
  size_t done = 0;
  const auto watch = [&](FunctionRef<void(WatchedInput&, const ChannelView&)> note) {
    for (const size_t sample : samples) {
      task.show_progress("calibrating", done++, passes * samples.size());
      std::vector<Value> values(inputs.size());
      executor.run(trials.arguments(sample), values);
      for_each_input([&](WatchedInput& input, size_t i) {
        note(input, ChannelView(values[i].tensor(), input.is_image));
      });
    }
  };

  watch([](WatchedInput& input, const ChannelView& view) { input.moments.add(view); });
  for_each_input([&](WatchedInput& input, size_t) {
    if (is_unseen(input.moments) || !input.moments.are_finite()) return;
    // A MatMul's input is quantized dynamically for each row, which never clips and is never
    // coarser.
    if (input.is_image) {
      input.histogram.emplace(input.moments);
    } else {
      input.smoothing = choose_smoothing(input, trials.layers());
    }
  });
  if (passes == 2) {
    watch([](WatchedInput& input, const ChannelView& view) {
      if (input.histogram) input.histogram->add(view);
    });
  }
  for_each_input([&](WatchedInput& input, size_t) {
    for (const size_t reader : input.readers) {
      LayerDecision& decision = decisions.layers[reader];
      if (is_unseen(input.moments) || !input.moments.are_finite()) {
        decision.fp32_reason = is_unseen(input.moments) ? kFp32Unseen : kFp32ForRange;
        continue;
      }
      if (input.histogram) decision.input_params = input.histogram->best_params();
      decision.smoothing = input.smoothing;
      // A convolution without a bias must still give zero for a window of zeros.
      const Layer& layer = trials.layers()[reader];
      if (input.is_image && layer.node->input(2) == nullptr) continue;
      decision.bias_correction = bias_correction_for(LayerWeights(layer), input);
    }
  });
}

}  // namespace ferrule::quantization
