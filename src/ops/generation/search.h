// What com.microsoft's search operators share. They generate whole sequences in one run, with the
// model in their subgraphs.
#pragma once

#include <string_view>

#include "ops/generation/scores.h"

namespace ferrule::ops::generation {

/// Where an operator has the inputs that all share, after input_ids, max_length and min_length.
/// vocab_mask, prefix_vocab_mask and attention_mask follow repetition_penalty.
struct SearchInputs {
  size_t repetition_penalty;
  size_t decoder_input_ids = SIZE_MAX;
};

class Search : public Operator {
 public:
  std::vector<Fact> body_inputs(Inference& rule, const ir::Graph& body) const override;

 protected:
  Search(const Node& node, SearchInputs inputs, int64_t default_model_type = 0);

  Prompt prompt_of(Call& call) const;
  static int64_t max_length_of(const Call& call, const Prompt& prompt);
  /// The number of tokens to choose from, which vocab_size may make less than the logits have.
  int64_t vocabulary_of(const Decoder& decoder) const;
  ScoreRules rules_of(Call& call, int64_t vocabulary) const;

  const Subgraphs& subgraphs() const { return subgraphs_; }
  int32_t end_token() const { return end_; }

 private:
  Subgraphs subgraphs_;
  SearchInputs inputs_;
  int32_t end_;
  int32_t pad_;
  int32_t start_;
  int64_t vocabulary_;  ///< Not positive if not given.
  int64_t no_repeat_ngram_size_;
};

/// An attribute that is a token. Without a fallback it must be present.
int32_t token_attribute(const Node& node, std::string_view name,
                        std::optional<int32_t> fallback = {});

/// The one element of an input, or `fallback` if it is omitted.
double scalar_input(const Call& call, size_t input, std::string_view name, double fallback);
/// The same for an integer in [least, most].
int64_t count_input(const Call& call, size_t input, std::string_view name, int64_t least,
                    int64_t most);
/// An integer input of this shape, or null if it is omitted.
const int32_t* mask_input(Call& call, size_t input, std::string_view name, const Shape& shape);

}  // namespace ferrule::ops::generation
