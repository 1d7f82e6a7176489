// Generating text, as token ids.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/engine.h"

namespace ferrule::text {

/// build(), for the decoder of a Model. A cache that the model cuts down to a sliding window keeps
/// every position instead, so that it can grow in place and go back to a shared prefix. On the
/// CPU, GroupQueryAttention's 16-bit caches become float32 for the same reason.
FERRULE_API Engine build_decoder(const std::string& path, const BuildOptions& options = {});

/// A language model's engines, with the inputs and outputs that onnxruntime-genai's builder or
/// optimum gives them.
struct Model {
  Engine decoder;
  /// The most tokens of a sequence, prompt included.
  int64_t context_length = INT64_MAX;
  std::optional<Engine> encoder;
  /// Runs the prompt, if `decoder` only continues from a cache.
  std::optional<Engine> first_decoder;
};

struct Prompt {
  /// What the decoder starts with.
  std::vector<int64_t> tokens;
  /// What the encoder reads, if there is one: token ids or features, without a batch axis.
  Tensor source;
};

struct GenerateOptions {
  /// The most new tokens of each sequence.
  int64_t max_tokens = INT64_MAX;
  /// 0 is greedy, and then the next two have no effect.
  double temperature = 0;
  /// Samples from this many of the likeliest tokens; 0 is from all.
  int64_t top_k = 0;
  /// Samples from the fewest likeliest tokens whose probabilities add up to this.
  double top_p = 1;
  /// Makes the tokens that a sequence has already less likely, as in Keskar et al. (2019).
  double repetition_penalty = 1;
  /// Each sequence's random numbers start from this, or else from a seed of their own.
  std::optional<uint64_t> seed;
  /// Any of these ends a sequence, and is not given.
  std::vector<int64_t> stop_tokens;
  /// These are never chosen, and those never first.
  std::vector<int64_t> suppressed_tokens;
  std::vector<int64_t> suppressed_first_tokens;
  /// Guesses the next tokens from where the last ones occurred before, and checks all in one run.
  bool speculate = true;
  /// The most sequences that decode together. The others wait for their turn.
  int64_t max_batch = 16;
};

enum class Ending : uint8_t { None, StopToken, MaxTokens, ContextLength };

struct Token {
  /// The number of its prompt.
  size_t sequence;
  int64_t id;
};

/// What a generation has done so far.
struct Progress {
  /// One for each prompt.
  std::vector<Ending> endings;
  /// The prompts' tokens that were computed, and those that the cache held already.
  int64_t computed_tokens = 0;
  int64_t reused_tokens = 0;
  /// The new tokens that speculation guessed.
  int64_t guessed_tokens = 0;
};

/// Holds a model's KV cache, from one generation to the next. One thread uses it at a time; several
/// generators may share the engines. It stays usable after an error, which ends the generation.
class FERRULE_API Generator {
 public:
  /// Throws if the decoder has an input that it does not know how to feed.
  explicit Generator(const Model& model);
  Generator(Generator&& other) noexcept;
  Generator& operator=(Generator&& other) noexcept;
  ~Generator();

  /// Checks the prompts and begins a generation, in place of the last. Nothing runs yet.
  void start(std::vector<Prompt> prompts, const GenerateOptions& options = {});
  /// The next tokens, at least one unless every sequence has ended. `cancel` is as in RunOptions.
  std::vector<Token> next(const std::function<bool()>& cancel = {});
  const Progress& progress() const;

  /// start() and next() for one prompt, to its end.
  std::vector<int64_t> generate(Prompt prompt, const GenerateOptions& options = {});

 private:
  class State;
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace ferrule::text
