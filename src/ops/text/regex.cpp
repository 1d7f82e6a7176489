#include <re2/re2.h>

#include "ops/math/types.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

class RegexFullMatch final : public Operator {
 public:
  explicit RegexFullMatch(const Node& node)
      : pattern_(node.attributes.text("pattern"), re2::RE2::Quiet) {
    if (!pattern_.ok()) {
      fail(ErrorKind::InvalidModel, "the pattern \"{}\" is not valid in RE2's syntax: {}",
           pattern_.pattern(), pattern_.error());
    }
  }

  void infer(Inference& rule) const override {
    require_family(rule.common_type(), kStrings);
    rule.set_type(0, DataType::Bool);
    rule.set_shape(0, rule.shape(0));
  }

  void run(Call& call) const override {
    bool* y = call.write<bool>(0);
    const auto* texts = call.input(0).data<std::string>();
    for (int64_t i = 0; i < call.input(0).size(); ++i) {
      y[i] = re2::RE2::FullMatch(texts[i], pattern_);
    }
  }

 private:
  re2::RE2 pattern_;
};

const Registration kRegexOperators{{"RegexFullMatch", make<RegexFullMatch>}};

}  // namespace
}  // namespace ferrule::ops
