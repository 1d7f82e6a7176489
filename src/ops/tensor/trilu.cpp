#include <algorithm>

#include "base/convert.h"
#include "ops/tensor/arguments.h"
#include "ops/tensor/movement.h"

namespace ferrule::ops {
namespace {

class Trilu final : public Operator {
 public:
  explicit Trilu(const Node& node) : upper_(node.attributes.flag("upper", true)) {}

  void infer(Inference& rule) const override {
    rule.set_like(0, 0);
    if (rule.has(1)) require_element_count(rule, 1, 1, "k");
    require(rule.rank(0) >= 2, "it needs a rank of at least 2, but its input is {}", rule.shape(0));
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    Tensor& y = call.output(0);
    const int64_t rows = x.shape()[x.rank() - 2];
    const int64_t columns = x.shape().back();
    const int64_t diagonal =
        std::clamp(call.has(1) ? element_as<int64_t>(call.input(1)) : 0, -rows, columns);
    fill_with(zero_scalar(x.type()), 0, y);
    for (int64_t line = 0; line < x.size() / columns; ++line) {
      const int64_t edge = line % rows + diagonal;
      const int64_t first = upper_ ? std::clamp<int64_t>(edge, 0, columns) : 0;
      const int64_t last = upper_ ? columns : std::clamp<int64_t>(edge + 1, 0, columns);
      copy_elements(x, line * columns + first, y, line * columns + first, last - first);
    }
  }

 private:
  bool upper_;
};

const Registration kTriluOperators{{"Trilu", make<Trilu>},
                                   {"Trilu", make<Trilu>, kNoTraits, kMicrosoftDomain}};

}  // namespace
}  // namespace ferrule::ops
