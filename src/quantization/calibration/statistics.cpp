#include "quantization/calibration/statistics.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/shapes.h"

namespace ferrule::quantization {
namespace {

constexpr int kBins = 4096;

/// The mean squared error of rounding to uint8 over a range of this length.
double rounding_error(double span) { return span * span / (12.0 * UINT8_MAX * UINT8_MAX); }

QuantParams params_for_range(double low, double high) {
  const float scale = std::max(static_cast<float>((high - low) / UINT8_MAX), FLT_MIN);
  return {scale, std::min<int>(static_cast<int>(std::lround(-low / scale)), UINT8_MAX)};
}

}  // namespace

ChannelView::ChannelView(const Tensor& tensor, bool is_image)
    : elements(tensor.data<float>(), tensor.size()),
      channels(is_image ? tensor.shape()[1] : tensor.shape().back()),
      run(is_image ? product(tensor.shape(), 2, tensor.rank()) : 1) {}

void Moments::add(const ChannelView& view) {
  if (view.elements.empty()) return;
  channels.resize(view.channels);
  count += static_cast<double>(view.elements.size()) / static_cast<double>(view.channels);
  view.for_each([&](float x, int64_t channel) {
    ChannelMoments& moments = channels[channel];
    moments.low = std::min(moments.low, x);
    moments.high = std::max(moments.high, x);
    moments.sum += x;
    moments.sum_of_squares += double{x} * x;
  });
}

bool Moments::are_finite() const {
  return std::ranges::all_of(channels, [](const ChannelMoments& channel) {
    return std::isfinite(channel.sum) && channel.peak() < FLT_MAX / 2;
  });
}

std::pair<double, double> Moments::range(std::span<const float> factors) const {
  float low = 0;
  float high = 0;
  for (size_t i = 0; i < channels.size(); ++i) {
    low = std::min(low, channels[i].low / factors[i]);
    high = std::max(high, channels[i].high / factors[i]);
  }
  return {low, high};
}

Histogram::Histogram(const Moments& moments) : counts_(kBins) {
  std::tie(low_, high_) = moments.range(std::vector<float>(moments.channels.size(), 1));
  high_ = std::max(high_, low_ + UINT8_MAX * double{FLT_MIN});
}

void Histogram::add(const ChannelView& view) {
  const double bins_per_unit = kBins / (high_ - low_);
  for (const float x : view.elements) {
    const double bin = std::min(kBins - 1.0, std::max(0.0, (x - low_) * bins_per_unit));
    // Zero is always represented exactly.
    counts_[static_cast<size_t>(bin)] += x == 0 ? 0 : 1;
  }
}

double Histogram::error_of(double low, double high) const {
  // Clipping always errs toward zero, and so does not average out in later layers as rounding does.
  // It also grows on inputs that go beyond the samples.
  constexpr double kClippingWeight = 4;
  const double rounding = rounding_error(high - low);
  double error = 0;
  for (int bin = 0; bin < kBins; ++bin) {
    const double x = low_ + (bin + 0.5) * (high_ - low_) / kBins;
    const double clipped = x - std::clamp(x, low, high);
    error += static_cast<double>(counts_[bin]) * (rounding + kClippingWeight * clipped * clipped);
  }
  return error;
}

QuantParams Histogram::best_params() const {
  constexpr int kCandidates = 100;
  constexpr double kShrinkage = 0.97;
  double low = low_;
  double high = high_;
  double least = error_of(low, high);
  for (double* end : {&high, &low}) {
    double best = *end;
    for (int i = 0; i < kCandidates && *end != 0; ++i) {
      *end *= kShrinkage;
      if (const double error = error_of(low, high); error < least) {
        least = error;
        best = *end;
      }
    }
    *end = best;
  }
  return params_for_range(low, high);
}

}  // namespace ferrule::quantization
