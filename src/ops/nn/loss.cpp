// NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss.
#include "ops/composite.h"
#include "ops/nn/checks.h"
#include "ops/nn/image_shape.h"

namespace ferrule::ops {
namespace {

class NegativeLogLikelihoodLoss final : public Operator {
 public:
  explicit NegativeLogLikelihoodLoss(const Node& node)
      : reduction_(
            static_cast<Reduction>(node.attributes.choice("reduction", {"mean", "sum", "none"}))) {
    if (node.attributes.has("ignore_index")) ignored_ = node.attributes.integer("ignore_index");
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    Dims shape = image_shape(rule, 0, 0);
    if (rule.has(2)) expect_shape(rule.shape(2), "the weights", {shape[1]});
    shape.erase(shape.begin() + 1);
    expect_shape(rule.shape(1), "the targets", shape);
    rule.set_shape(0, reduction_ == Reduction::None ? shape : Dims());
  }

  void run(Call& call) const override {
    const int64_t classes = call.input(0).shape()[1];
    const int64_t plane = plane_size(call.input(0).shape());
    const auto* targets = call.read<int64_t>(1);
    const double* weights = call.has(2) ? call.read<double>(2) : nullptr;
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      T* y = call.write<T>(0);
      double total = 0;
      double total_weight = 0;
      for (int64_t i = 0; i < call.input(1).size(); ++i) {
        double loss = 0;
        if (const int64_t target = targets[i]; target != ignored_) {
          require(target >= 0 && target < classes, "the target {} is out of range for {} classes",
                  target, classes);
          const double weight = weights == nullptr ? 1 : weights[target];
          loss = -weight * x[(i / plane * classes + target) * plane + i % plane];
          total_weight += weight;
        }
        total += loss;
        if (reduction_ == Reduction::None) y[i] = static_cast<T>(loss);
      }
      if (reduction_ == Reduction::None) return;
      *y = static_cast<T>(reduction_ == Reduction::Mean ? total / total_weight : total);
    });
  }

 private:
  enum class Reduction : uint8_t { Mean, Sum, None };

  Reduction reduction_;
  std::optional<int64_t> ignored_;
};

class SoftmaxCrossEntropyLoss final : public Composite {
 public:
  explicit SoftmaxCrossEntropyLoss(const Node& node) : attributes_(node.attributes) {}

  std::vector<Variable*> decompose(Builder& add, const std::vector<Variable*>& in) const override {
    Variable* logs = add("LogSoftmax", {in[0]}, {{"axis", 1}});
    return {add("NegativeLogLikelihoodLoss", {logs, in[1], in[2]}, attributes_), logs};
  }

 private:
  ir::Attributes attributes_;
};

const Registration kLossOperators{
    {"NegativeLogLikelihoodLoss", make<NegativeLogLikelihoodLoss>},
    {"SoftmaxCrossEntropyLoss", make<SoftmaxCrossEntropyLoss>},
};

}  // namespace
}  // namespace ferrule::ops
