// The normalisations that ONNX Runtime's optimiser writes into transformers.
#include "ops/attention/core.h"
#include "ops/attention/mask.h"

namespace ferrule::ops {
namespace {

/// 1 / sqrt(mean(x * x) + epsilon) over the axes from `axis` on, which RMSNormalization does not
/// output. The rank of `x` must be known.
Variable* inverse_rms(Builder& add, Variable* x, int64_t axis, float epsilon, DataType type) {
  const size_t rank = dims_of(x).size();
  std::vector<int64_t> axes;
  for (size_t i = normalize_axis(axis, rank); i < rank; ++i)
    axes.push_back(static_cast<int64_t>(i));
  x = add.cast(x, type);
  Variable* mean = add("ReduceMean", {add("Mul", {x, x}), add.integers(axes)});
  return add("Reciprocal", {add("Sqrt", {add("Add", {mean, add.scalar(epsilon, type)})})});
}

class SimplifiedLayerNormalization final : public Composite {
 public:
  explicit SimplifiedLayerNormalization(const Node& node)
      : axis_(node.attributes.integer("axis", -1)),
        epsilon_(node.attributes.real("epsilon", 1e-5F)),
        statistics_type_(data_type_from_number(node.attributes.integer("stash_type", 1))),
        wants_statistics_(node.output(1) != nullptr) {}

  std::vector<Variable*> decompose(Builder& add, const std::vector<Variable*>& in) const override {
    if (wants_statistics_ && !are_ranked(in)) return {};
    return {
        add("RMSNormalization", {in[0], in[1]}, {{"axis", axis_}, {"epsilon", epsilon_}}),
        wants_statistics_ ? inverse_rms(add, in[0], axis_, epsilon_, statistics_type_) : nullptr};
  }

 private:
  int64_t axis_;
  float epsilon_;
  DataType statistics_type_;
  bool wants_statistics_;
};

/// Normalises input + skip + bias. The outputs are the result, the mean that was subtracted, the
/// inverse deviation and the sum.
class SkipLayerNormalization final : public Composite {
 public:
  SkipLayerNormalization(const Node& node, bool centres)
      : centres_(centres),
        epsilon_(node.attributes.real("epsilon", 1e-12F)),
        wants_statistics_(node.output(1) != nullptr || node.output(2) != nullptr) {}

  std::vector<Variable*> decompose(Builder& add, const std::vector<Variable*>& in) const override {
    if (wants_statistics_ && !are_ranked(in)) return {};
    // Add the bias first, so that it can be fused into the MatMul that produced the input.
    Variable* sum = add("Add", {combine(add, "Add", in[0], in[centres_ ? 4 : 3]), in[1]});
    if (are_ranked({in[0], sum})) {
      require(!differs(dims_of(sum), dims_of(in[0])),
              "its skip and bias would widen its input from {} to {}", dims_of(in[0]),
              dims_of(sum));
    }
    const ir::Attributes attributes{{"epsilon", epsilon_}};
    std::vector<Variable*> outputs;
    if (centres_) {
      outputs = add.multi("LayerNormalization", {sum, in[2], in[3]}, wants_statistics_ ? 3 : 1,
                          attributes);
    } else {
      outputs = {add("RMSNormalization", {sum, in[2]}, attributes)};
      if (wants_statistics_) {
        Variable* factor = inverse_rms(add, sum, -1, epsilon_, DataType::Float32);
        outputs.insert(outputs.end(), {add("ConstantOfShape", {add("Shape", {factor})}), factor});
      }
    }
    outputs.resize(3);
    outputs.push_back(sum);
    return outputs;
  }

 private:
  bool centres_;
  float epsilon_;
  bool wants_statistics_;
};

/// BERT's embedding layer. The outputs are the result, each sequence's length and the sum.
class EmbedLayerNormalization final : public Composite {
 public:
  explicit EmbedLayerNormalization(const Node& node)
      : epsilon_(node.attributes.real("epsilon", 1e-12F)),
        wants_lengths_(node.output(1) != nullptr) {}

  std::vector<Variable*> decompose(Builder& add, const std::vector<Variable*>& in) const override {
    require((in[kSegments] == nullptr) == (in[kSegmentTable] == nullptr),
            "segment_ids and segment_embedding must be given together");
    Variable* positions = in[kPositions];
    if (positions == nullptr) {
      positions = add("Range", {add.scalar(0, DataType::Int64), size_of(add, in[0], 1),
                                add.scalar(1, DataType::Int64)});
    }
    Variable* sum = add("Add", {add("Gather", {in[kWordTable], in[0]}),
                                add("Gather", {in[kPositionTable], positions})});
    if (in[kSegments] != nullptr) {
      sum = add("Add", {sum, add("Gather", {in[kSegmentTable], in[kSegments]})});
    }
    return {add("LayerNormalization", {sum, in[kScale], in[kShift]}, {{"epsilon", epsilon_}}),
            wants_lengths_ ? lengths(add, in) : nullptr, sum};
  }

 private:
  enum Input : uint8_t {
    kSegments = 1,
    kWordTable,
    kPositionTable,
    kSegmentTable,
    kScale,
    kShift,
    kMask,
    kPositions,
  };

  /// The number of ones in each row of the mask, or zeros if there is no mask.
  static Variable* lengths(Builder& add, const std::vector<Variable*>& in) {
    if (in[kMask] == nullptr) {
      return add.cast(add("ConstantOfShape", {add("Shape", {in[0]}, {{"end", 1}})}),
                      DataType::Int32);
    }
    Variable* is_one = add("Equal", {in[kMask], add.scalar(1, in[kMask]->fact.type)});
    return add("ReduceSum", {add.cast(is_one, DataType::Int32), add.integers({1})},
               {{"keepdims", 0}});
  }

  float epsilon_;
  bool wants_lengths_;
};

const Registration kFusedNormalizationOperators{
    // ONNX Runtime puts this one in the default domain.
    {"SimplifiedLayerNormalization", make<SimplifiedLayerNormalization>},
    {"SkipLayerNormalization", make<SkipLayerNormalization, true>, kNoTraits, kMicrosoftDomain},
    {"SkipSimplifiedLayerNormalization", make<SkipLayerNormalization, false>, kNoTraits,
     kMicrosoftDomain},
    {"EmbedLayerNormalization", make<EmbedLayerNormalization>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops
