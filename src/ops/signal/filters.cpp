// The Hann, Hamming and Blackman windows, and MelWeightMatrix.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/convert.h"
#include "ops/nn/checks.h"

namespace ferrule::ops {
namespace {

DataType filter_type(const Node& node) {
  const DataType type = data_type_from_number(node.attributes.integer("output_datatype", 1));
  require(is_floating(type) || is_integer(type), "output_datatype must be numeric, not {}", type);
  return type;
}

enum class Taper : uint8_t { Hann, Hamming, Blackman };

/// a - b cos(angle) + c cos(2 angle)
class CosineWindow final : public Operator {
 public:
  CosineWindow(const Node& node, Taper taper)
      : type_(filter_type(node)), is_periodic_(node.attributes.flag("periodic", true)) {
    if (taper == Taper::Blackman) {
      terms_ = {0.42, 0.5, 0.08};
    } else if (taper == Taper::Hamming && node.opset < 29) {
      terms_ = {25.0 / 46, 21.0 / 46};
    } else if (taper == Taper::Hamming) {
      terms_ = {node.attributes.real("alpha", 0.54F), node.attributes.real("beta", 0.46F)};
    }
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, type_);
    rule.set_shape(0, {scalar_element(rule, 0, "the size")});
  }

  void run(Call& call) const override {
    const int64_t size = call.output(0).size();
    const auto period = static_cast<double>(is_periodic_ ? size : size - 1);
    auto* y = call.write<double>(0);
    for (int64_t i = 0; i < size; ++i) {
      // A symmetric window of one element is its own peak.
      const double angle =
          std::numbers::pi * (period == 0 ? 1 : 2 * static_cast<double>(i) / period);
      y[i] = terms_[0] - terms_[1] * std::cos(angle) + terms_[2] * std::cos(2 * angle);
    }
  }

 private:
  DataType type_;
  bool is_periodic_;
  std::array<double, 3> terms_{0.5, 0.5, 0};
};

class MelWeightMatrix final : public Operator {
 public:
  explicit MelWeightMatrix(const Node& node) : type_(filter_type(node)) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, type_);
    rule.set_shape(0, {floor_div(scalar_element(rule, 1, "dft_length"), Dim(2)) + 1,
                       scalar_element(rule, 0, "num_mel_bins")});
  }

  void run(Call& call) const override {
    const int64_t rows = call.output(0).shape()[0];
    const int64_t bands = call.output(0).shape()[1];
    const auto length = element_as<double>(call.input(1));
    const auto rate = element_as<double>(call.input(2));
    const auto lowest = element_as<double>(call.input(3));
    const auto highest = element_as<double>(call.input(4));
    const auto row_of = [&](double hertz) { return std::floor((length + 1) * hertz / rate); };
    require(rate > 0 && lowest >= 0 && lowest <= highest &&
                row_of(highest) <= static_cast<double>(rows),
            "the band from {} to {} Hz does not fit a sample rate of {}", lowest, highest, rate);

    // The mel scale is log(1 + hertz / 700), times a constant that cancels here.
    const double first = std::log1p(lowest / 700);
    const double step = (std::log1p(highest / 700) - first) / static_cast<double>(bands + 2);
    const auto edge = [&](int64_t i) {
      const double hertz =
          i == 0 ? lowest : 700 * std::expm1(first + static_cast<double>(i) * step);
      return static_cast<int64_t>(row_of(hertz));
    };
    auto* y = call.write<double>(0);
    std::fill_n(y, rows * bands, 0);
    for (int64_t band = 0; band < bands; ++band) {
      const int64_t left = edge(band);
      const int64_t peak = edge(band + 1);
      const int64_t right = edge(band + 2);
      for (int64_t row = left; row <= std::min(right, rows - 1); ++row) {
        const int64_t foot = row < peak ? left : right;
        y[row * bands + band] = row == peak ? 1
                                            : static_cast<double>(std::abs(row - foot)) /
                                                  static_cast<double>(std::abs(peak - foot));
      }
    }
  }

 private:
  DataType type_;
};

const Registration kFilterOperators{
    {"HannWindow", make<CosineWindow, Taper::Hann>},
    {"HammingWindow", make<CosineWindow, Taper::Hamming>},
    {"BlackmanWindow", make<CosineWindow, Taper::Blackman>},
    {"MelWeightMatrix", make<MelWeightMatrix>},
};

}  // namespace
}  // namespace ferrule::ops
