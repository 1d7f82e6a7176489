#include <algorithm>
#include <map>
#include <unordered_map>

#include "ops/operator.h"

namespace ferrule::ops {
namespace {

class TfIdfVectorizer final : public Operator {
 public:
  explicit TfIdfVectorizer(const Node& node)
      : mode_(static_cast<Mode>(node.attributes.choice("mode", {"TF", "IDF", "TFIDF"}))),
        shortest_(node.attributes.integer("min_gram_length")),
        longest_(node.attributes.integer("max_gram_length")),
        most_skips_(node.attributes.integer("max_skip_count")),
        weights_(node.attributes.reals("weights")) {
    require(shortest_ >= 1 && longest_ >= shortest_ && most_skips_ >= 0,
            "it cannot count n-grams of {} to {} tokens with up to {} skips", shortest_, longest_,
            most_skips_);
    std::vector<int64_t> pool = node.attributes.integers("pool_int64s");
    const std::vector<std::string>& words = node.attributes.texts("pool_strings");
    require(pool.empty() != words.empty(), "it needs either pool_int64s or pool_strings");
    for (const std::string& word : words) {
      pool.push_back(word_numbers_.emplace(word, word_numbers_.size()).first->second);
    }
    read_pool(pool, node.attributes.integers("ngram_counts"),
              node.attributes.integers("ngram_indexes"));
    require(mode_ == Mode::Frequency || weights_.empty() || weights_.size() >= columns_.size(),
            "it has {} weights for {} n-grams", weights_.size(), columns_.size());
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, DataType::Float32);
    const DataType type = rule.type(0);
    require(type == DataType::Undefined ||
                (word_numbers_.empty() ? is_integer(type) : type == DataType::String),
            "its pool holds {}, but its input is {}",
            word_numbers_.empty() ? "integers" : "strings", type);
    Dims shape = rule.shape(0);
    require(shape.size() <= 2, "its input must be of shape C or NxC, but is {}", shape);
    if (shape.empty()) shape.emplace_back();
    shape.back() = width_;
    rule.set_shape(0, std::move(shape));
  }

  void run(Call& call) const override {
    const int64_t rows = call.output(0).size() / width_;
    const int64_t length = call.input(0).size() / rows;
    const int64_t* tokens = read_tokens(call);
    auto* counts = call.scratch<int64_t>(std::ssize(columns_));
    auto* y = call.write<float>(0);
    for (int64_t row = 0; row < rows; ++row) {
      std::fill_n(counts, columns_.size(), 0);
      count_row(tokens + row * length, length, counts);
      std::fill_n(y, width_, 0.0F);
      for (size_t gram = 0; gram < columns_.size(); ++gram) {
        if (counts[gram] == 0) continue;
        const float weight = mode_ == Mode::Frequency || weights_.empty() ? 1 : weights_[gram];
        float& column = y[columns_[gram]];
        column =
            mode_ == Mode::Presence ? weight : column + static_cast<float>(counts[gram]) * weight;
      }
      y += width_;
    }
  }

 private:
  enum class Mode : uint8_t { Frequency, Presence, WeightedFrequency };
  static constexpr int64_t kNoGram = -1;

  void read_pool(const std::vector<int64_t>& pool, const std::vector<int64_t>& starts,
                 const std::vector<int64_t>& columns) {
    require(!columns.empty(), "ngram_indexes is empty");
    for (const int64_t column : columns) {
      require(column >= 0 && column < INT64_MAX, "ngram_indexes holds {}", column);
      width_ = std::max(width_, column + 1);
    }
    columns_ = columns;
    size_t gram = 0;
    for (int64_t length = 1; length <= std::ssize(starts); ++length) {
      const int64_t first = starts[length - 1];
      const int64_t last = length < std::ssize(starts) ? starts[length] : std::ssize(pool);
      require(
          first >= 0 && first <= last && last <= std::ssize(pool) && (last - first) % length == 0,
          "ngram_counts puts the {}-grams at [{}, {}), which does not fit a pool of {}", length,
          first, last, pool.size());
      for (int64_t start = first; start < last; start += length) {
        require(gram < columns.size(), "the pool has more n-grams than ngram_indexes");
        size_t prefix = 0;
        for (int64_t i = start; i < start + length; ++i) {
          prefix = extensions_.try_emplace({prefix, pool[i]}, grams_.size()).first->second;
          if (prefix == grams_.size()) grams_.push_back(kNoGram);
        }
        require(grams_[prefix] == kNoGram, "n-gram {} is in the pool twice", gram);
        grams_[prefix] = static_cast<int64_t>(gram++);
      }
    }
  }

  const int64_t* read_tokens(Call& call) const {
    if (word_numbers_.empty()) return call.read<int64_t>(0);
    const Tensor& x = call.input(0);
    auto* tokens = call.scratch<int64_t>(x.size());
    for (int64_t i = 0; i < x.size(); ++i) {
      const auto found = word_numbers_.find(x.data<std::string>()[i]);
      tokens[i] = found == word_numbers_.end() ? -1 : found->second;
    }
    return tokens;
  }

  void count_row(const int64_t* tokens, int64_t length, int64_t* counts) const {
    const int64_t most_skips = longest_ == 1 ? 0 : std::min(most_skips_, length);
    for (int64_t skips = 0; skips <= most_skips; ++skips) {
      // Single tokens are the same under every skip, and count once.
      const int64_t shortest = std::max<int64_t>(shortest_, skips == 0 ? 1 : 2);
      for (int64_t start = 0; start < length; ++start) {
        size_t prefix = 0;
        for (int64_t i = start, size = 1; i < length && size <= longest_; i += skips + 1, ++size) {
          const auto found = extensions_.find({prefix, tokens[i]});
          if (found == extensions_.end()) break;
          prefix = found->second;
          if (size >= shortest && grams_[prefix] != kNoGram) ++counts[grams_[prefix]];
        }
      }
    }
  }

  Mode mode_;
  int64_t shortest_;
  int64_t longest_;
  int64_t most_skips_;
  /// Indexed by position in the pool, as in the specification and ONNX Runtime. ONNX's reference
  /// implementation indexes the weights by output column.
  std::vector<float> weights_;
  std::vector<int64_t> columns_;
  int64_t width_ = 0;
  std::unordered_map<std::string, int64_t> word_numbers_;
  // The pool as a trie: prefix 0 is the empty one, and a prefix and a token lead to a longer one.
  std::map<std::pair<size_t, int64_t>, size_t> extensions_;
  std::vector<int64_t> grams_{kNoGram};
};

const Registration kTfIdfOperators{{"TfIdfVectorizer", make<TfIdfVectorizer>}};

}  // namespace
}  // namespace ferrule::ops
