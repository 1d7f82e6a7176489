// com.microsoft's CDist: the distance of each row of one matrix from each row of another.
#include <cmath>

#include "ops/operator.h"

namespace ferrule::ops {
namespace {

class Distances final : public Operator {
 public:
  explicit Distances(const Node& node)
      : takes_root_(node.attributes.choice("metric", {"sqeuclidean", "euclidean"}) == 1) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.common_type());
    unify(rule.shape(0, 2)[1], rule.shape(1, 2)[1], "the widths of the rows");
    rule.set_shape(0, {rule.shape(0)[0], rule.shape(1)[0]});
  }

  void run(Call& call) const override {
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const int64_t depth = call.input(0).shape()[1];
      const Shape& shape = call.output(0).shape();
      const T* a = call.read<T>(0);
      const T* b = call.read<T>(1);
      T* y = call.write<T>(0);
      for (int64_t i = 0; i < shape[0]; ++i) {
        for (int64_t j = 0; j < shape[1]; ++j) {
          // Sum the squared differences directly. The GEMM formulation suffers cancellation for
          // close points far from the origin.
          double sum = 0;
          for (int64_t k = 0; k < depth; ++k) {
            const double difference = a[i * depth + k] - b[j * depth + k];
            sum += difference * difference;
          }
          *y++ = static_cast<T>(takes_root_ ? std::sqrt(sum) : sum);
        }
      }
    });
  }

  double flops(Inference& rule) const override {
    return 2 * static_cast<double>(element_count(rule.output(0).sizes())) *
           static_cast<double>(rule.shape(0)[1].value());
  }

 private:
  bool takes_root_;
};

const Registration kDistanceOperators{{"CDist", make<Distances>, kNoTraits, kMicrosoftDomain}};

}  // namespace
}  // namespace ferrule::ops
