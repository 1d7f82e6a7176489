// ONNX Runtime's own operators that are a standard one in another spelling. Most were written
// before ONNX had the standard one.
#include "ops/attention/core.h"
#include "ops/math/types.h"

namespace ferrule::ops {
namespace {

/// The standard operator of the same name, with the same two inputs and the same attributes.
class Namesake final : public Composite {
 public:
  explicit Namesake(const Node& node) : op_type_(node.op_type), attributes_(node.attributes) {}

  Variables decompose(Builder& add, const Variables& in) const override {
    return {add(op_type_, {in[0], in[1]}, attributes_)};
  }

 private:
  std::string op_type_;
  ir::Attributes attributes_;
};

/// MemcpyFromHost and MemcpyToHost, which a session with a GPU saves in its optimized model.
/// Ferrule places its own transfers.
class Memcpy final : public Composite {
 public:
  Variables decompose(Builder& add, const Variables& in) const override {
    return {add("Identity", {in[0]})};
  }
};

class ExpandDims final : public Composite {
 public:
  Variables decompose(Builder& add, const Variables& in) const override {
    require_inputs(in, {1});
    require_family(in[1]->fact.type, kIntegers);
    return {add("Unsqueeze", {in[0], add.reshape(add.cast(in[1], DataType::Int64), {1})})};
  }
};

/// Its pads may have the shape 1 x 2*rank.
class MicrosoftPad final : public Composite {
 public:
  explicit MicrosoftPad(const Node& node) : attributes_(node.attributes) {}

  Variables decompose(Builder& add, const Variables& in) const override {
    require_inputs(in, {1});
    return {add("Pad", {in[0], add.reshape(in[1], {-1}), in[2]}, attributes_)};
  }

 private:
  ir::Attributes attributes_;
};

class MicrosoftRange final : public Composite {
 public:
  Variables decompose(Builder& add, const Variables& in) const override {
    require_inputs(in, {1});
    const DataType type = require_family(in[0]->fact.type, kNumbers);
    return {add("Range", {in[0], in[1], in[2] != nullptr ? in[2] : add.scalar(1, type)})};
  }
};

/// The values in order of appearance, each element's index among them, and their counts.
class MicrosoftUnique final : public Composite {
 public:
  Variables decompose(Builder& add, const Variables& in) const override {
    if (!are_ranked(in)) return {};
    require(dims_of(in[0]).size() == 1, "its input must have rank 1, but is {}", dims_of(in[0]));
    const Variables all = add.multi("Unique", {in[0]}, 4, {{"sorted", 0}});
    return {all[0], all[2], all[3]};
  }
};

class NhwcMaxPool final : public Composite {
 public:
  explicit NhwcMaxPool(const Node& node) : attributes_(node.attributes) {}

  Variables decompose(Builder& add, const Variables& in) const override {
    if (!are_ranked(in)) return {};
    const int64_t rank = std::ssize(dims_of(in[0]));
    require(rank >= 3, "its input must have rank 3 or more, but is {}", dims_of(in[0]));
    std::vector<int64_t> to_first{0, rank - 1};
    std::vector<int64_t> to_last{0};
    for (int64_t axis = 1; axis < rank - 1; ++axis) {
      to_first.push_back(axis);
      to_last.push_back(axis + 1);
    }
    to_last.push_back(1);
    return {add.transpose(add("MaxPool", {add.transpose(in[0], to_first)}, attributes_), to_last)};
  }

 private:
  ir::Attributes attributes_;
};

/// ConvTranspose with its pads as input 2. They only crop the result, so they are applied to that
/// of an unpadded one. A negative pad adds positions that hold only the bias.
class ConvTransposeWithDynamicPads final : public Composite {
 public:
  explicit ConvTransposeWithDynamicPads(const Node& node) : attributes_(node.attributes) {
    refuse(node.input(2) != nullptr && attributes_.text("auto_pad", "NOTSET") != "NOTSET",
           "auto_pad together with the input Pads");
  }

  Variables decompose(Builder& add, const Variables& in) const override {
    require_inputs(in, {1});
    if (in[2] == nullptr) return {add("ConvTranspose", {in[0], in[1], in[3]}, attributes_)};
    if (!are_ranked(in)) return {};
    Variable* y = add("ConvTranspose", {in[0], in[1]}, attributes_);
    std::vector<int64_t> axes;
    for (int64_t axis = 2; axis < std::ssize(dims_of(y)); ++axis) axes.push_back(axis);
    y = add("Pad", {y, add("Neg", {in[2]}), nullptr, add.integers(axes)});
    if (in[3] == nullptr) return {y};
    Variable* channels = add("Shape", {y}, {{"start", 1}, {"end", 2}});
    for (int64_t& axis : axes) --axis;
    return {add("Add", {y, unsqueeze(add, add("Reshape", {in[3], channels}), axes)})};
  }

 private:
  ir::Attributes attributes_;
};

const Registration kForerunners{
    {"MemcpyFromHost", make<Memcpy>},
    {"MemcpyToHost", make<Memcpy>},
    {"ConvTransposeWithDynamicPads", make<ConvTransposeWithDynamicPads>, kNoTraits,
     kMicrosoftDomain},
    {"ExpandDims", make<ExpandDims>, kNoTraits, kMicrosoftDomain},
    {"GatherND", make<Namesake>, kNoTraits, kMicrosoftDomain},
    {"GridSample", make<Namesake>, kNoTraits, kMicrosoftDomain},
    {"NhwcMaxPool", make<NhwcMaxPool>, kNoTraits, kMicrosoftDomain},
    {"Pad", make<MicrosoftPad>, kNoTraits, kMicrosoftDomain},
    {"Range", make<MicrosoftRange>, kNoTraits, kMicrosoftDomain},
    {"Unique", make<MicrosoftUnique>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops
