// com.microsoft's MRotaryEmbedding (M-RoPE), in which a token has three positions: time, height and
// width. Each pair of a head is rotated by one of them.
#include "base/convert.h"
#include "ops/attention/core.h"
#include "ops/math/types.h"
#include "ops/nn/checks.h"

namespace ferrule::ops {
namespace {

/// Which of a token's three positions each pair follows.
class RotarySections {
 public:
  explicit RotarySections(const Node& node)
      : sizes_(node.attributes.integers("mrope_section")),
        is_interleaved_(node.attributes.flag("mrope_layout")) {
    require(sizes_.size() == 3, "mrope_section must have 3 sizes, but has {}", sizes_.size());
    for (const int64_t size : sizes_) {
      require(size >= 0 && size <= INT32_MAX, "mrope_section has the invalid size {}", size);
    }
    require(pairs() > 0, "mrope_section must not be all zeros");
  }

  int64_t pairs() const { return sizes_[0] + sizes_[1] + sizes_[2]; }

  int64_t stream_of(int64_t pair) const {
    if (is_interleaved_) return pair / 3 < sizes_[pair % 3] ? pair % 3 : 0;
    return pair < sizes_[0] ? 0 : pair < sizes_[0] + sizes_[1] ? 1 : 2;
  }

 private:
  std::vector<int64_t> sizes_;
  bool is_interleaved_;
};

/// GatherSections(cache, positions) gives each token's cosines or sines, times the scale, as
/// float32 batch x length x pairs. It converts only what it reads, so a long cache can stay in 16
/// bits.
class GatherSections final : public Operator {
 public:
  explicit GatherSections(const Node& node)
      : sections_(node), scale_(node.attributes.real("scale", 1)) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, DataType::Float32);
    require_family(rule.type(0), kFloats);
    require_family(rule.type(1), kIntegers);
    unify(rule.shape(0, 2)[1], sections_.pairs(),
          "the last size of cos_cache and sin_cache, and the sum of mrope_section");
    const Dims& positions = rule.shape(1);
    expect_shape(positions, "position_ids", {3, {}, {}});
    rule.set_shape(0, {positions[1], positions[2], sections_.pairs()});
  }

  void run(Call& call) const override {
    const Tensor& cache = call.input(0);
    const int64_t pairs = sections_.pairs();
    const int64_t tokens = call.input(1).size() / 3;
    const auto* positions = call.read<int64_t>(1);
    auto* y = call.write<float>(0);
    auto* rows = call.scratch<float>(3 * pairs);
    for (int64_t token = 0; token < tokens; ++token) {
      for (int64_t stream = 0; stream < 3; ++stream) {
        const int64_t position = positions[stream * tokens + token];
        require(position >= 0 && position < cache.shape()[0],
                "the position {} is out of range for caches of {} rows", position,
                cache.shape()[0]);
        convert(static_cast<const std::byte*>(cache.raw_data()) +
                    position * pairs * element_size(cache.type()),
                cache.type(), rows + stream * pairs, DataType::Float32, pairs);
      }
      for (int64_t pair = 0; pair < pairs; ++pair) {
        *y++ = rows[sections_.stream_of(pair) * pairs + pair] * scale_;
      }
    }
  }

 private:
  RotarySections sections_;
  float scale_;
};

class MRotaryEmbedding final : public Composite {
 public:
  explicit MRotaryEmbedding(const Node& node)
      : heads_(node.attributes.integer("num_heads", 0)),
        rotated_size_(node.attributes.integer("rotary_embedding_dim", 0)),
        interleaved_(node.attributes.flag("interleaved")),
        sections_{{"mrope_section", node.attributes.integers("mrope_section")},
                  {"mrope_layout", node.attributes.integer("mrope_layout", 0)},
                  {"scale", node.attributes.real("scale", 1)}} {
    refuse(node.attributes.flag("is_packed_batching"), "the attribute \"is_packed_batching\"");
  }

  Variables decompose(Builder& add, const Variables& in) const override {
    require_inputs(in, {1, 2, 3});
    if (!are_ranked(in)) return {};
    expect_shape(dims_of(in[3]), "sin_cache", dims_of(in[2]));
    Variable* cosines = add("ferrule::GatherSections", {in[2], in[1]}, sections_);
    Variable* sines = add("ferrule::GatherSections", {in[3], in[1]}, sections_);
    return {add("RotaryEmbedding", {in[0], cosines, sines},
                {{"num_heads", heads_},
                 {"rotary_embedding_dim", rotated_size_},
                 {"interleaved", int64_t{interleaved_}}})};
  }

 private:
  int64_t heads_;         ///< 0 if not given.
  int64_t rotated_size_;  ///< 0 for a whole head.
  bool interleaved_;
  ir::Attributes sections_;
};

const Registration kMultimodalRotaryOperators{
    {"MRotaryEmbedding", make<MRotaryEmbedding>, kNoTraits, kMicrosoftDomain},
    {"GatherSections", make<GatherSections>, kNoTraits, kFusedDomain},
};

}  // namespace
}  // namespace ferrule::ops
