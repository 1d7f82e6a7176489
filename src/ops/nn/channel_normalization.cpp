// BatchNormalization, InstanceNormalization and GroupNormalization, which scale by channel.
#include <array>

#include "ops/nn/checks.h"
#include "ops/nn/image_shape.h"
#include "ops/nn/moments.h"

namespace ferrule::ops {
namespace {

template <class T>
void standardize(const T* x, T* y, int64_t count, double mean, double scale, double bias) {
  for (int64_t i = 0; i < count; ++i) y[i] = static_cast<T>((x[i] - mean) * scale + bias);
}

class BatchNormalization final : public Operator {
 public:
  explicit BatchNormalization(const Node& node)
      : epsilon_(node.attributes.real("epsilon", 1e-5F)),
        momentum_(node.attributes.real("momentum", 0.9F)),
        per_channel_(node.opset >= 9 || node.attributes.flag("spatial", true)),
        is_training_(node.attributes.flag("training_mode")) {
    for (size_t i = 1; i < node.outputs().size(); ++i) {
      if (node.output(i) == nullptr) continue;
      // Before opset 14, asking for statistics is what selects training.
      require(is_training_ || node.opset < 14, "only training_mode gives more than one output");
      is_training_ = true;
    }
  }

  void infer(Inference& rule) const override {
    rule.set_like(0, 0);
    for (size_t output = 1; output <= 4; ++output) rule.set_like(output, output % 2 == 1 ? 3 : 4);
    const Dims& x = rule.shape(0);
    require(!x.empty(), "the input must not be a scalar");
    const Dim count = ir::product(x, 1, per_channel_ ? 2 : x.size());
    for (size_t input = 1; input <= 4; ++input) {
      require(!differs(ir::product(rule.shape(input)), count),
              "input {} has the shape {}, but must have {} elements, one for each channel", input,
              rule.shape(input), count);
    }
  }

  void run(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    const int64_t channels = call.input(1).size();
    const int64_t plane = per_channel_ ? plane_size(shape) : 1;
    const auto* scale = call.read<double>(1);
    const auto* bias = call.read<double>(2);
    const auto* mean = call.read<double>(3);
    const auto* variance = call.read<double>(4);
    std::array<double*, 4> statistics{};
    for (size_t i = 0; i < statistics.size(); ++i) {
      if (call.wants(i + 1)) statistics[i] = call.write<double>(i + 1);
    }
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      T* y = call.write<T>(0);
      for (int64_t c = 0; c < channels; ++c) {
        Moments moments{mean[c], variance[c]};
        if (is_training_) {
          moments =
              moments_of(x + (shape[0] > 0 ? c * plane : 0), {plane, shape[0], channels * plane});
          const std::array<double, 4> results{
              mean[c] * momentum_ + moments.mean * (1 - momentum_),
              variance[c] * momentum_ + moments.variance * (1 - momentum_), moments.mean,
              moments.variance};
          for (size_t i = 0; i < results.size(); ++i) {
            if (statistics[i] != nullptr) statistics[i][c] = results[i];
          }
        }
        const double factor = scale[c] * moments.inverse_deviation(epsilon_);
        for (int64_t image = 0; image < shape[0]; ++image) {
          const int64_t start = (image * channels + c) * plane;
          standardize(x + start, y + start, plane, moments.mean, factor, bias[c]);
        }
      }
    });
  }

 private:
  double epsilon_;
  double momentum_;
  bool per_channel_;  ///< If false, each element of an image has its own parameters.
  bool is_training_;
};

/// InstanceNormalization is the case of one channel in each group.
class GroupNormalization final : public Operator {
 public:
  GroupNormalization(const Node& node, bool by_instance)
      : epsilon_(node.attributes.real("epsilon", 1e-5F)),
        groups_(by_instance ? 0 : count_attribute(node, "num_groups")),
        scales_groups_(!by_instance && node.opset < 21) {}

  void infer(Inference& rule) const override {
    rule.set_like(0, 0);
    const Dims& x = image_shape(rule, 0, 0);
    if (groups_ > 0) check_groups(x[1], groups_);
    for (const size_t input : {1, 2}) {
      unify(rule.shape(input, 1)[0], scales_groups_ ? groups_ : x[1],
            scales_groups_ ? "the numbers of scales, biases and groups"
                           : "the numbers of scales, biases and channels");
    }
  }

  void run(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    const int64_t plane = plane_size(shape);
    const int64_t per_group = groups_ == 0 ? 1 : shape[1] / groups_;
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      const T* scale = call.read<T>(1);
      const T* bias = call.read<T>(2);
      T* y = call.write<T>(0);
      for (int64_t first = 0; first < shape[0] * shape[1]; first += per_group) {
        const Moments moments = moments_of(x + first * plane, {per_group * plane});
        const double factor = moments.inverse_deviation(epsilon_);
        for (int64_t c = first; c < first + per_group; ++c) {
          const int64_t i = c % shape[1] / (scales_groups_ ? per_group : 1);
          standardize(x + c * plane, y + c * plane, plane, moments.mean, scale[i] * factor,
                      bias[i]);
        }
      }
    });
  }

 private:
  double epsilon_;
  int64_t groups_;      ///< 0 for as many as there are channels.
  bool scales_groups_;  ///< Before opset 21, a group's channels share a scale and a bias.
};

const Registration kChannelNormalizationOperators{
    {"BatchNormalization", make<BatchNormalization>},
    {"InstanceNormalization", make<GroupNormalization, true>},
    {"GroupNormalization", make<GroupNormalization, false>},
};

}  // namespace
}  // namespace ferrule::ops
