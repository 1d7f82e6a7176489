// Statistics of a layer's input over the samples.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "quantization/policy/decisions.h"

namespace ferrule::quantization {

/// A float32 tensor whose channels are its axis 1, or else its last.
struct ChannelView {
  ChannelView(const Tensor& tensor, bool is_image);

  /// Calls visit(element, channel) for each element.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (const float* at = elements.data(); at != elements.data() + elements.size();) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (int64_t i = 0; i < run; ++i) visit(*at++, channel);
      }
    }
  }

  std::span<const float> elements;
  int64_t channels;
  /// How many consecutive elements belong to one channel.
  int64_t run;
};

struct ChannelMoments {
  /// The range always includes zero.
  float low = 0;
  float high = 0;
  double sum = 0;
  double sum_of_squares = 0;

  float peak() const { return std::max(-low, high); }
};

struct Moments {
  void add(const ChannelView& view);
  bool are_finite() const;
  /// The least and the largest element, once each channel is divided by its factor.
  std::pair<double, double> range(std::span<const float> factors) const;

  std::vector<ChannelMoments> channels;
  /// The number of elements in each channel.
  double count = 0;
};

/// A histogram of the elements that are not zero.
class Histogram {
 public:
  explicit Histogram(const Moments& moments);

  void add(const ChannelView& view);

  /// The parameters with the least mean squared error (MSE calibration). They may clip.
  QuantParams best_params() const;

 private:
  double error_of(double low, double high) const;

  double low_;
  double high_;
  std::vector<int64_t> counts_;
};

}  // namespace ferrule::quantization
