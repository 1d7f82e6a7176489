// The experimental operators of ONNX's first opsets. ONNX dropped them in opset 10, but ONNX
// Runtime still runs them, and models from Core ML, CNTK, Caffe2 and Keras have them.
#include "ops/attention/core.h"
#include "ops/math/types.h"

namespace ferrule::ops {
namespace {

Variable* times(Builder& add, Variable* x, float factor) {
  require_family(x->fact.type, kFloats);
  return add("Mul", {x, add.scalar(factor, x->fact.type)});
}

class Affine final : public Composite {
 public:
  explicit Affine(const Node& node)
      : alpha_(node.attributes.real("alpha", 1)), beta_(node.attributes.real("beta", 0)) {}

  Variables decompose(Builder& add, const Variables& in) const override {
    return {add("Add", {times(add, in[0], alpha_), add.scalar(beta_, in[0]->fact.type)})};
  }

 private:
  float alpha_;
  float beta_;
};

class Scale final : public Composite {
 public:
  explicit Scale(const Node& node) : scale_(node.attributes.real("scale", 1)) {}

  Variables decompose(Builder& add, const Variables& in) const override {
    return {times(add, in[0], scale_)};
  }

 private:
  float scale_;
};

/// ScaledTanh and ParametricSoftplus, which are alpha * f(beta * x).
class ScaledActivation final : public Composite {
 public:
  explicit ScaledActivation(const Node& node)
      : function_(node.op_type == "ScaledTanh" ? "Tanh" : "Softplus"),
        alpha_(node.attributes.real("alpha")),
        beta_(node.attributes.real("beta")) {}

  Variables decompose(Builder& add, const Variables& in) const override {
    return {times(add, add(function_, {times(add, in[0], beta_)}), alpha_)};
  }

 private:
  std::string_view function_;
  float alpha_;
  float beta_;
};

class ImageScaler final : public Composite {
 public:
  explicit ImageScaler(const Node& node)
      : scale_(node.attributes.real("scale", 1)), bias_(node.attributes.reals("bias")) {}

  Variables decompose(Builder& add, const Variables& in) const override {
    if (!are_ranked(in)) return {};
    const Dims& shape = dims_of(in[0]);
    require(shape.size() == 4, "the image must be N x C x H x W, but is {}", shape);
    if (bias_.empty()) return {times(add, in[0], scale_)};
    const int64_t channels = std::ssize(bias_);
    unify(shape[1], channels, "the numbers of channels and biases");
    // The Add would broadcast one channel or one bias, so a Reshape checks their number in a run.
    Variable* x = shape[1].is_constant() ? in[0] : add.reshape(in[0], {0, channels, 0, 0});
    Variable* bias = add.constant(Tensor::from<float>({channels, 1, 1}, bias_));
    return {add("Add", {times(add, x, scale_), add.cast(bias, x->fact.type)})};
  }

 private:
  float scale_;
  std::vector<float> bias_;
};

/// Cuts off a border of (left, top, right, bottom). If `scale` gives the result's height and width,
/// the right and bottom borders are not used.
class Crop final : public Composite {
 public:
  explicit Crop(const Node& node)
      : border_(node.attributes.integers("border")), size_(node.attributes.integers("scale")) {
    require(border_.size() == 4, "border must have four entries: left, top, right and bottom");
    require(size_.empty() || size_.size() == 2, "scale must have two entries: height and width");
    for (const std::vector<int64_t>* list : {&border_, &size_}) {
      for (const int64_t entry : *list) {
        require(entry >= 0 && entry <= INT32_MAX, "border and scale cannot hold {}", entry);
      }
    }
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    rule.set_shape(0, cropped(rule.shape(0)));
  }

  Variables decompose(Builder& add, const Variables& in) const override {
    if (!are_ranked(in)) return {};
    const Dims shape = cropped(dims_of(in[0]));
    // Slice would accept an image that is too small, so the sizes must be known to be checked.
    if (!dims_of(in[0])[2].is_constant() || !dims_of(in[0])[3].is_constant()) return {};
    return {
        add("Slice", {in[0], add.integers({border_[1], border_[0]}),
                      add.integers({border_[1] + shape[2].value(), border_[0] + shape[3].value()}),
                      add.integers({2, 3})})};
  }

 private:
  Dims cropped(Dims shape) const {
    require(shape.size() == 4, "the image must be N x C x H x W, but is {}", shape);
    for (const size_t axis : {0, 1}) {
      const int64_t before = border_[1 - axis];
      const int64_t after = border_[3 - axis];
      const int64_t needed = before + (size_.empty() ? after : size_[axis]);
      Dim& size = shape[2 + axis];
      require(!size.is_constant() || size.value() >= needed,
              "the image's {} is {}, but border and scale need {}", axis == 0 ? "height" : "width",
              size, needed);
      size = size_.empty() ? size - (before + after) : Dim(size_[axis]);
    }
    return shape;
  }

  std::vector<int64_t> border_;
  std::vector<int64_t> size_;
};

class DynamicSlice final : public Composite {
 public:
  Variables decompose(Builder& add, const Variables& in) const override {
    require_inputs(in, {1, 2});
    return {add("Slice", {in[0], in[1], in[2], in[3]})};
  }
};

// Those that are elementwise can be FusedGemm's activation.
const Registration kExperimentalOperators{
    {"Affine", make<Affine>, kElementwise},
    {"Crop", make<Crop>},
    {"DynamicSlice", make<DynamicSlice>},
    {"ImageScaler", make<ImageScaler>},
    {"ParametricSoftplus", make<ScaledActivation>, kElementwise},
    {"Scale", make<Scale>, kElementwise},
    {"ScaledTanh", make<ScaledActivation>, kElementwise},
};

}  // namespace
}  // namespace ferrule::ops
