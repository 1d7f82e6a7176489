// GreedySearch and Sampling, which continue each prompt by one sequence.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/tensors.h"
#include "ops/generation/search.h"

namespace ferrule::ops::generation {
namespace {

/// The generator of Park and Miller (1988). It gives the numbers that ONNX Runtime draws on Linux,
/// so a seed gives the same text.
class MinimalStandard {
 public:
  explicit MinimalStandard(int64_t seed) : state_(std::max<int64_t>(seed % kModulus, 1)) {}

  /// In [0, 1).
  double uniform() {
    constexpr auto kRange = static_cast<double>(kModulus - 1);
    const double low = next();
    return (low + next() * kRange) / (kRange * kRange);
  }

 private:
  static constexpr int64_t kModulus = INT32_MAX;

  double next() {
    state_ = state_ * 16807 % kModulus;
    return static_cast<double>(state_ - 1);
  }

  int64_t state_;
};

/// Nucleus sampling (Holtzman et al., 2020).
class Nucleus {
 public:
  explicit Nucleus(const Node& node)
      : top_p_(node.attributes.real("top_p", 0)),
        filtered_(node.attributes.real("filter_value", -1e20F)),
        least_(node.attributes.flag("custom")
                   ? 1
                   : std::max<int64_t>(node.attributes.integer("min_tokens_to_keep", 0), 1)) {
    require(top_p_ >= 0 && top_p_ <= 1, "top_p must be from 0 to 1, but is {}", top_p_);
  }

  int32_t draw(std::span<float> scores, double uniform) const {
    if (top_p_ < 1) keep_likeliest(scores);
    const float total = log_sum_exp(scores);
    double sum = 0;
    for (size_t token = 0; token < scores.size(); ++token) {
      sum += std::exp(static_cast<double>(scores[token]) - total);
      if (sum > uniform) return static_cast<int32_t>(token);
    }
    return static_cast<int32_t>(std::ranges::max_element(scores) - scores.begin());
  }

 private:
  void keep_likeliest(std::span<float> scores) const {
    Tokens order(scores.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](int32_t a, int32_t b) { return scores[a] > scores[b]; });
    const float total = log_sum_exp(scores);
    double likelier = 0;
    for (int64_t rank = 0; rank < std::ssize(order); ++rank) {
      float& score = scores[order[rank]];
      if (rank >= least_ && likelier >= top_p_) {
        score = std::min(score, filtered_);
      } else {
        likelier += std::exp(score - total);
      }
    }
  }

  float top_p_;
  float filtered_;
  int64_t least_;
};

class GreedySearch final : public Search {
 public:
  GreedySearch(const Node& node, bool samples)
      : Search(node, {.repetition_penalty = 3}),
        temperature_(node.attributes.real("temperature", 1)),
        presence_penalty_(node.attributes.real("presence_penalty", 0)) {
    if (subgraphs().type != ModelType::DecoderOnly) {
      fail(ErrorKind::Unsupported, "a model with an encoder is not supported; use BeamSearch");
    }
    if (node.output(1) != nullptr) {
      fail(ErrorKind::Unsupported, "its debugging output filtered_logits is not supported");
    }
    if (samples) nucleus_.emplace(node);
  }

  void infer(Inference& rule) const override {
    rule.set_fact(0, Fact::tensor(DataType::Int32, Dims(2)));
  }

  void run(Call& call) const override {
    const Prompt prompt = prompt_of(call);
    const int64_t max_length = max_length_of(call, prompt);
    const int64_t batch = prompt.start.shape()[0];
    Tensor result = uninitialized(DataType::Int32, {batch, max_length});
    Decoder decoder(call, subgraphs(), prompt);
    const int64_t vocabulary = vocabulary_of(decoder);
    ScoreRules rules = rules_of(call, vocabulary);
    if (temperature_ > 0) rules.temperature = temperature_;
    rules.presence_penalty = presence_penalty_;
    rules.present = mask_input(call, 7, "presence_mask", {batch, vocabulary});
    MinimalStandard random(count_input(call, 8, "seed", 0, INT32_MAX));

    std::vector<Tokens> sequences = rows_of(prompt.start);
    std::vector<int64_t> rows(sequences.size());
    std::iota(rows.begin(), rows.end(), 0);
    std::vector<bool> has_ended(sequences.size());
    const std::span scores(call.scratch<float>(vocabulary), static_cast<size_t>(vocabulary));
    for (bool is_first = true;; is_first = false) {
      for (const int64_t row : rows) {
        std::copy_n(decoder.logits(row).begin(), vocabulary, scores.begin());
        rules.apply(scores, sequences[row], row, is_first);
        const auto token =
            nucleus_ ? nucleus_->draw(scores, random.uniform())
                     : static_cast<int32_t>(std::ranges::max_element(scores) - scores.begin());
        // As in ONNX Runtime, the end token itself becomes padding.
        if (token == end_token()) has_ended[row] = true;
        sequences[row].push_back(has_ended[row] ? prompt.pad : token);
      }
      const bool all_ended =
          std::find(has_ended.begin(), has_ended.end(), false) == has_ended.end();
      if (all_ended || std::ssize(sequences[0]) == max_length) break;
      decoder.advance(sequences, rows);
    }

    auto* y = result.data<int32_t>();
    std::fill_n(y, result.size(), prompt.pad);
    for (const int64_t row : rows) std::ranges::copy(sequences[row], y + row * max_length);
    call.set(0, result);
  }

 private:
  float temperature_;
  float presence_penalty_;
  std::optional<Nucleus> nucleus_;
};

const Registration kGreedySearchOperators{
    {"GreedySearch", make<GreedySearch, false>, kDynamic, kMicrosoftDomain},
    {"Sampling", make<GreedySearch, true>, kDynamic, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops::generation
