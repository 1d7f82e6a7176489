// RotaryEmbedding (RoPE), of ONNX and of com.microsoft.
#include <algorithm>

#include "ops/attention/core.h"
#include "ops/nn/checks.h"

namespace ferrule::ops {
namespace {

class RotaryEmbedding final : public Operator {
 public:
  RotaryEmbedding(const Node& node, bool is_microsoft)
      : is_microsoft_(is_microsoft),
        positions_input_(is_microsoft ? 1 : 3),
        cosines_input_(is_microsoft ? 2 : 1),
        heads_(node.attributes.integer("num_heads", 0) == 0 ? 0 : head_count(node, "num_heads")),
        rotated_size_(node.attributes.integer("rotary_embedding_dim", 0)),
        interleaved_(node.attributes.flag("interleaved")) {
    require(rotated_size_ >= 0, "rotary_embedding_dim must not be negative");
    refuse(node.attributes.flag("is_packed_batching"), "the attribute \"is_packed_batching\"");
    refuse(node.attributes.real("scale", 1) != 1, "a scale other than 1");
  }

  void infer(Inference& rule) const override {
    rule.set_like(0, 0);
    const Dims& x = rule.shape(0);
    require(x.size() == 3 || x.size() == 4, "the input must have rank 3 or 4, but is {}", x);
    const Dims& cosines = rule.shape(cosines_input_, rule.has(positions_input_) ? 2 : 3);
    expect_shape(rule.shape(cosines_input_ + 1), "sin_cache", cosines);
    const Dim pairs = cosines.back();
    const Dim size = size_of_head(x.size(), x.back(), pairs);
    unify(pairs * 2, rotated_size_ == 0 ? size : rotated_size_,
          "twice the last size of cos_cache and the size that is rotated");
    require(!size.is_constant() || size.value() >= rotated_size_,
            "rotary_embedding_dim is {}, but a head has only {} elements", rotated_size_, size);

    const Dims& tokens = rule.has(positions_input_) ? rule.shape(positions_input_) : cosines;
    if (is_microsoft_ && tokens.size() < 2) {
      unify(ir::product(tokens), 1, "the size of position_ids of rank 1 and 1");
      return;
    }
    require(tokens.size() == (rule.has(positions_input_) ? 2 : 3) &&
                (!differs(tokens[0], x[0]) || !differs(tokens[0], 1)) &&
                !differs(tokens[1], x[x.size() - 2]),
            "positions of shape {} do not fit an input of shape {}", tokens, x);
  }

  void run(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    const int64_t pairs = call.input(cosines_input_).shape().back();
    const int64_t size = size_of_head(shape.size(), shape.back(), pairs).value();
    const int64_t length = shape[shape.size() - 2];
    const int64_t lines = call.input(0).size() / shape.back();
    const int64_t* positions =
        call.has(positions_input_) ? call.read<int64_t>(positions_input_) : nullptr;
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      const T* cosines = call.read<T>(cosines_input_);
      const T* sines = call.read<T>(cosines_input_ + 1);
      T* y = call.write<T>(0);
      for (int64_t line = 0; line < lines; ++line) {
        const int64_t row = cache_row(call, positions, line / (lines / shape[0]), line % length);
        for (int64_t at = 0; at < shape.back(); at += size, x += size, y += size) {
          rotate(x, y, cosines + row * pairs, sines + row * pairs, pairs);
          std::copy(x + 2 * pairs, x + size, y + 2 * pairs);
        }
      }
    });
  }

 private:
  Dim size_of_head(size_t rank, const Dim& width, const Dim& pairs) const {
    if (rank == 4) return width;
    if (is_microsoft_ && rotated_size_ == 0) {
      require(!pairs.is(0) && !differs(floor_div(width, pairs * 2) * pairs * 2, width),
              "a width of {} cannot be split into heads of {} pairs", width, pairs);
      return pairs * 2;
    }
    require(heads_ > 0, "an input of rank 3 needs the attribute \"num_heads\"");
    return head_size(width, heads_);
  }

  /// The row of the cosine and sine caches for one token. If only one position is given, it is that
  /// of each sequence's first token.
  int64_t cache_row(const Call& call, const int64_t* positions, int64_t batch, int64_t step) const {
    const Shape& caches = call.input(cosines_input_).shape();
    const Shape& tokens = positions == nullptr ? caches : call.input(positions_input_).shape();
    const bool is_offset = tokens.size() < 2;
    const int64_t token = is_offset ? 0 : (tokens[0] == 1 ? 0 : batch) * tokens[1] + step;
    if (positions == nullptr) return token;
    const int64_t later = is_offset ? step : 0;
    require(positions[token] >= 0 && positions[token] < caches[0] - later,
            "the position {} is out of range for caches of {} rows",
            static_cast<double>(positions[token]) + static_cast<double>(later), caches[0]);
    return positions[token] + later;
  }

  template <class T>
  void rotate(const T* x, T* y, const T* cosines, const T* sines, int64_t pairs) const {
    const int64_t step = interleaved_ ? 2 : 1;
    const int64_t gap = interleaved_ ? 1 : pairs;
    for (int64_t i = 0; i < pairs; ++i, x += step, y += step) {
      y[0] = cosines[i] * x[0] - sines[i] * x[gap];
      y[gap] = sines[i] * x[0] + cosines[i] * x[gap];
    }
  }

  bool is_microsoft_;
  size_t positions_input_;
  size_t cosines_input_;  ///< The sines are the next input.
  int64_t heads_;         ///< 0 if not given.
  int64_t rotated_size_;  ///< 0 for a whole head.
  bool interleaved_;
};

const Registration kRotaryOperators{
    {"RotaryEmbedding", make<RotaryEmbedding, false>},
    {"RotaryEmbedding", make<RotaryEmbedding, true>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops
