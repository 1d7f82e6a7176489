#include "ops/generation/search.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/tensors.h"

namespace ferrule::ops::generation {
namespace {

Tensor token_matrix(const Tensor& x, std::string_view name) {
  require(x.type() == DataType::Int32 && x.rank() == 2 && x.size() > 0,
          "{} must be int32 of batch x length, and not empty, but is {} {}", name, x.type(),
          x.shape());
  return x;
}

}  // namespace

int32_t token_attribute(const Node& node, std::string_view name, std::optional<int32_t> fallback) {
  const int64_t token =
      fallback ? node.attributes.integer(name, *fallback) : node.attributes.integer(name);
  require(token >= INT32_MIN && token <= INT32_MAX, "{} cannot be {}", name, token);
  return static_cast<int32_t>(token);
}

double scalar_input(const Call& call, size_t input, std::string_view name, double fallback) {
  if (!call.has(input)) return fallback;
  const Tensor& x = call.input(input);
  require(x.size() == 1, "{} must have one element, but has the shape {}", name, x.shape());
  const auto value = element_as<double>(x);
  require(std::isfinite(value), "{} must be finite, but is {}", name, value);
  return value;
}

int64_t count_input(const Call& call, size_t input, std::string_view name, int64_t least,
                    int64_t most) {
  const auto count =
      truncated<int64_t>(scalar_input(call, input, name, static_cast<double>(least)));
  require(count >= least && count <= most, "{} must be from {} to {}, but is {}", name, least, most,
          count);
  return count;
}

const int32_t* mask_input(Call& call, size_t input, std::string_view name, const Shape& shape) {
  if (!call.has(input)) return nullptr;
  const Tensor& x = call.input(input);
  require(x.type() == DataType::Int32 && x.shape() == shape, "{} must be int32 {}, but is {} {}",
          name, shape, x.type(), x.shape());
  return x.data<int32_t>();
}

Search::Search(const Node& node, SearchInputs inputs, int64_t default_model_type)
    : subgraphs_(node, default_model_type),
      inputs_(inputs),
      end_(token_attribute(node, "eos_token_id")),
      pad_(token_attribute(node, "pad_token_id")),
      start_(token_attribute(node, "decoder_start_token_id", -1)),
      vocabulary_(node.attributes.integer("vocab_size", -1)),
      no_repeat_ngram_size_(node.attributes.integer("no_repeat_ngram_size", 0)) {
  require(node.input(0) != nullptr && node.input(1) != nullptr,
          "it needs the inputs input_ids and max_length");
  require(node.output(0) != nullptr, "it needs the output sequences");
  const bool has_start = node.input(inputs.decoder_input_ids) != nullptr;
  if (subgraphs_.type == ModelType::DecoderOnly) {
    require(!has_start, "decoder_input_ids needs a model with an encoder");
  } else {
    require(has_start || start_ >= 0, "it needs decoder_start_token_id or decoder_input_ids");
  }
}

std::vector<Fact> Search::body_inputs(Inference& /*rule*/, const ir::Graph& body) const {
  return input_facts(body);
}

Prompt Search::prompt_of(Call& call) const {
  Prompt prompt{.source = call.input(0), .pad = pad_};
  const Shape& shape = prompt.source.shape();
  if (subgraphs_.type == ModelType::Speech) {
    require(shape.size() == 3 && prompt.source.size() > 0,
            "the features must be batch x size x frames, and not empty, but are {}", shape);
  } else {
    prompt.start = token_matrix(prompt.source, "input_ids");
    const size_t mask = inputs_.repetition_penalty + 3;
    if (mask_input(call, mask, "attention_mask", shape) != nullptr) prompt.mask = call.input(mask);
  }
  if (call.has(inputs_.decoder_input_ids)) {
    prompt.start = token_matrix(call.input(inputs_.decoder_input_ids), "decoder_input_ids");
    require(prompt.start.shape()[0] == shape[0], "decoder_input_ids has {} rows for a batch of {}",
            prompt.start.shape()[0], shape[0]);
  } else if (subgraphs_.type != ModelType::DecoderOnly) {
    prompt.start = uninitialized(DataType::Int32, {shape[0], 1});
    std::fill_n(prompt.start.data<int32_t>(), shape[0], start_);
  }
  return prompt;
}

int64_t Search::max_length_of(const Call& call, const Prompt& prompt) {
  // A search takes memory for this length before it starts. ONNX Runtime allows no more.
  constexpr int64_t kLongest = 16384;
  return count_input(call, 1, "max_length, which counts the prompt,", prompt.start.shape()[1] + 1,
                     kLongest);
}

int64_t Search::vocabulary_of(const Decoder& decoder) const {
  require(vocabulary_ <= decoder.vocabulary(), "vocab_size is {}, but there are only {} logits",
          vocabulary_, decoder.vocabulary());
  return vocabulary_ > 0 ? vocabulary_ : decoder.vocabulary();
}

ScoreRules Search::rules_of(Call& call, int64_t vocabulary) const {
  const size_t first = inputs_.repetition_penalty;
  ScoreRules rules;
  rules.end_token = end_;
  rules.min_length = count_input(call, 2, "min_length", INT32_MIN, INT32_MAX);
  rules.no_repeat_ngram_size = no_repeat_ngram_size_;
  rules.repetition_penalty = static_cast<float>(scalar_input(call, first, "repetition_penalty", 1));
  require(rules.repetition_penalty > 0, "repetition_penalty must be positive, but is {}",
          rules.repetition_penalty);
  rules.allowed = mask_input(call, first + 1, "vocab_mask", {vocabulary});
  rules.allowed_first =
      mask_input(call, first + 2, "prefix_vocab_mask", {call.input(0).shape()[0], vocabulary});
  return rules;
}

}  // namespace ferrule::ops::generation
