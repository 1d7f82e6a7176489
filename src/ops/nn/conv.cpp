// Conv, and com.microsoft's FusedConv.
#include "ops/composite.h"
#include "ops/nn/convolution.h"

namespace ferrule::ops {
namespace {

class Conv final : public Convolution {
 public:
  explicit Conv(const Node& node) : Convolution(node, /*bias_input=*/2) {}

  void run(Call& call) const override {
    const Window placed = window(call);
    const Shape& shape = call.input(0).shape();
    const int64_t plane = plane_size(shape);
    const int64_t count = plane_size(call.input(1).shape()) * kTileWidth;
    auto* offsets = call.scratch<int64_t>(count);
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      convolve<T>(call, [&](const Place& place, T* tile) {
        if (place.first_channel == 0) locate_taps(placed, place.first, offsets);
        const T* from = x + (place.image * shape[1] + place.first_channel) * plane;
        for (int64_t c = 0; c < place.channels; ++c, from += plane, tile += count) {
          for (int64_t i = 0; i < count; ++i) tile[i] = offsets[i] < 0 ? 0 : from[offsets[i]];
        }
      });
    });
  }
};

/// activation(Conv(x, w, bias) + z)
class FusedConv final : public Composite {
 public:
  explicit FusedConv(const Node& node)
      : conv_(node.attributes),
        activation_(conv_.text("activation", "")),
        parameters_(conv_.reals("activation_params")) {
    conv_.erase("activation");
    conv_.erase("activation_params");
    const bool takes_two = activation_ == "Clip" || activation_ == "HardSigmoid";
    const size_t needed = takes_two ? 2 : (activation_ == "LeakyRelu" ? 1 : 0);
    if (needed == 0 && !activation_.empty() && activation_ != "Relu" && activation_ != "Tanh" &&
        activation_ != "Sigmoid" && activation_ != "HardSwish") {
      fail(ErrorKind::Unsupported, "the activation \"{}\" is not supported", activation_);
    }
    require(parameters_.size() >= needed, "the activation {} needs {} activation_params, not {}",
            activation_, needed, parameters_.size());
  }

  std::vector<Variable*> decompose(Builder& add, const std::vector<Variable*>& in) const override {
    Variable* y = add("Conv", {in[0], in[1], in[2]}, conv_);
    if (in[3] != nullptr) y = add("Add", {y, in[3]});
    if (activation_.empty()) return {y};
    if (activation_ == "Clip") {
      return {add("Clip", {y, add.scalar(parameters_[0], y->fact.type),
                           add.scalar(parameters_[1], y->fact.type)})};
    }
    ir::Attributes attributes;
    if (activation_ == "LeakyRelu" || activation_ == "HardSigmoid") {
      attributes.set("alpha", parameters_[0]);
    }
    if (activation_ == "HardSigmoid") attributes.set("beta", parameters_[1]);
    return {add(activation_, {y}, std::move(attributes))};
  }

 private:
  ir::Attributes conv_;
  std::string activation_;
  std::vector<float> parameters_;
};

const Registration kConvOperators{
    {"Conv", make<Conv>},
    {"FusedConv", make<FusedConv>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops
