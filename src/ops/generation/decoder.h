// Running the subgraphs of a search operator, one token at a time.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/operator.h"

namespace ferrule::ops::generation {

/// A prompt and what has been generated after it.
using Tokens = std::vector<int32_t>;

/// The attribute model_type, which says what the subgraphs take and give.
enum class ModelType : uint8_t {
  /// The decoder maps (tokens, positions, mask, caches...) to (logits, caches...). Each cache is
  /// 2 x batch x heads x length x size. An init_decoder, if there is one, takes the first step.
  DecoderOnly,
  /// The encoder maps (tokens, mask) to the cross-attention caches. Or it also takes the first
  /// step,
  /// and maps (tokens, mask, start) to (logits, hidden states, self caches..., cross caches...).
  /// The decoder maps (tokens, [encoder's tokens], mask, [hidden states], self caches..., cross
  /// caches...) to (logits, self caches...).
  EncoderDecoder,
  /// The same, with features for the encoder's tokens, and no mask.
  Speech,
};

/// The subgraphs of a node, checked against its model type.
struct Subgraphs {
  explicit Subgraphs(const Node& node, int64_t default_type);

  ModelType type;
  size_t caches;  ///< How many the decoder updates.
  bool encoder_decodes = false;
  bool takes_source = false;
  bool takes_hidden_states = false;
};

/// What holds for a subgraph's inputs on every step: the types, ranks and fixed sizes that it
/// declares.
std::vector<Fact> input_facts(const ir::Graph& body);

/// What a search starts from.
struct Prompt {
  Tensor source;  ///< Input 0: tokens, or features for the encoder.
  Tensor mask;    ///< attention_mask, if it is given.
  Tensor start;   ///< The first tokens of the sequences, as int32 batch x length.
  int32_t pad;
};

/// The state of one search: a row of every cache for each sequence.
class Decoder {
 public:
  /// Takes the first step, with a row for each prompt.
  Decoder(Call& call, const Subgraphs& subgraphs, const Prompt& prompt);

  /// The size of the logits' last axis.
  int64_t vocabulary() const { return logits_.shape()[2]; }
  /// The logits of a row's next token.
  std::span<const float> logits(int64_t row) const;

  /// Takes the next step, in which sequence i continues the row `parents[i]` by its last token. The
  /// first call may give each prompt several rows, and later ones must keep rows with their prompt.
  void advance(const std::vector<Tokens>& sequences, const std::vector<int64_t>& parents);

 private:
  void start_decoder_only(const Prompt& prompt);
  void start_with_encoder(const Prompt& prompt);
  /// Runs a decoder on `inputs` and then the caches.
  void decode(const ir::Graph& body, std::vector<Value> inputs);
  std::vector<Value> run(const ir::Graph& body, const std::vector<Value>& inputs);
  void keep_logits(const Value& logits, int64_t rows);

  Call& call_;
  const Subgraphs& subgraphs_;
  const ir::Graph& decoder_;
  Tensor logits_;
  std::vector<Tensor> caches_;
  std::vector<Tensor> cross_caches_;
  /// The decoder's inputs between the tokens and the caches.
  std::vector<Tensor> context_;
  /// The next position of each row, without an encoder.
  std::vector<int32_t> positions_;
};

/// The rows of an int32 matrix.
std::vector<Tokens> rows_of(const Tensor& matrix);

}  // namespace ferrule::ops::generation
