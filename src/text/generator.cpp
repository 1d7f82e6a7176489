// Each prompt is computed alone, so that no padding ever passes through the model. The sequences'
// caches are then joined into a batch, which is formed anew whenever one of them ends.
#include <algorithm>
#include <deque>
#include <utility>

#include "base/convert.h"
#include "base/data_type.h"
#include "base/tensors.h"
#include "text/decoder.h"
#include "text/sampler.h"
#include "text/speculation.h"

namespace ferrule::text {
namespace {

/// A prompt is computed in chunks of this many tokens, whose activations stay in cache.
constexpr int64_t kChunkTokens = 512;

std::span<float> row_of(Tensor& logits, int64_t row) {
  const int64_t width = logits.shape().back();
  return {logits.data<float>() + row * width, static_cast<size_t>(width)};
}

std::span<float> last_row_of(Tensor& logits) { return row_of(logits, logits.shape()[1] - 1); }

}  // namespace

class __attribute__((visibility("hidden"))) Generator::State {
  struct Sequence {
    size_t number;
    /// The prompt, and then the new tokens. The cache holds all but the last.
    Prompt prompt;
    Sampler sampler;
    int64_t new_tokens = 0;
    /// Its cache, while that is not in the decoder.
    std::optional<Decoder::Snapshot> saved;
  };

 public:
  explicit State(const Model& model)
      : decoder_(model), context_length_(model.context_length), has_encoder_(model.encoder) {}

  void start(std::vector<Prompt> prompts, const GenerateOptions& options) {
    check_options(options);
    for (size_t i = 0; i < prompts.size(); ++i) {
      check_prompt(prompts[i], prompts.size() == 1 ? "the prompt" : fmt::format("prompt {}", i));
    }
    end_generation();
    options_ = options;
    progress_ = {
        std::vector(prompts.size(), options.max_tokens == 0 ? Ending::MaxTokens : Ending::None)};
    for (size_t i = 0; i < prompts.size() && options.max_tokens > 0; ++i) {
      if (has_encoder_) prompts[i].source = prompts[i].source.clone();
      waiting_.push_back(
          std::make_unique<Sequence>(Sequence{i, std::move(prompts[i]), Sampler(options_)}));
    }
  }

  std::vector<Token> next(const Cancel& cancel) {
    cancel_ = &cancel;
    try {
      while (fresh_.empty() && advance()) {
      }
    } catch (...) {
      end_generation();
      throw;
    }
    return std::exchange(fresh_, {});
  }

  const Progress& progress() const { return progress_; }

 private:
  using Sequences = std::vector<std::unique_ptr<Sequence>>;

  void check_ids(std::span<const int64_t> ids, const std::string& name) const {
    const int64_t size = decoder_.vocabulary().value_or(INT64_MAX);
    for (size_t i = 0; i < ids.size(); ++i) {
      require(ids[i] >= 0 && ids[i] < size,
              "{} has the token id {} at position {}, but the model's ids are from 0 to {}", name,
              ids[i], i, size - 1);
    }
  }

  void check_prompt(const Prompt& prompt, const std::string& name) const {
    require(!prompt.tokens.empty(), "{} is empty. Give it at least one token", name);
    if (std::ssize(prompt.tokens) >= context_length_) {
      fail(
          ErrorKind::Limit,
          "{} has {} tokens, but the model's context length is {}, with the new tokens. Shorten it",
          name, prompt.tokens.size(), context_length_);
    }
    check_ids(prompt.tokens, name);
    const Tensor& source = prompt.source;
    if (!has_encoder_) {
      require(source.type() == DataType::Undefined, "{} has a source, but the model has no encoder",
              name);
      return;
    }
    require(source.size() > 0 && source.rank() > 0, "{} has nothing for the encoder to read", name);
    if (is_integer(source.type())) {
      const Tensor ids = converted(source, DataType::Int64);
      check_ids({ids.data<int64_t>(), static_cast<size_t>(ids.size())}, name);
    }
  }

  void end_generation() {
    waiting_.clear();
    parked_.clear();
    running_.clear();
    fresh_.clear();
  }

  bool has_ended(const std::unique_ptr<Sequence>& sequence) const {
    return progress_.endings[sequence->number] != Ending::None;
  }

  /// Takes one step. Returns false if there is nothing left to do.
  bool advance() {
    const auto ended = [&](const auto& sequence) { return has_ended(sequence); };
    const int64_t live = std::ssize(running_) - std::ranges::count_if(running_, ended);
    const int64_t room = decoder_.abilities().batches ? options_.max_batch : 1;
    const bool admits = !waiting_.empty() && live + std::ssize(parked_) < room;
    if (admits || live < std::ssize(running_) || (needs_joining_ && !parked_.empty())) park(live);
    if (admits) {
      running_.push_back(std::move(waiting_.front()));
      waiting_.pop_front();
      needs_joining_ = true;
      prefill(*running_[0]);
      return true;
    }
    needs_joining_ = false;
    if (running_.empty() && !parked_.empty()) join();
    if (running_.empty()) return false;
    running_.size() == 1 ? decode_alone(*running_[0]) : decode_together();
    return true;
  }

  /// Takes the sequences that have not ended out of the decoder.
  void park(int64_t live) {
    std::vector<Decoder::Snapshot> rows;
    if (live > 0) rows = decoder_.split();
    for (size_t i = 0; i < running_.size(); ++i) {
      if (has_ended(running_[i])) continue;
      running_[i]->saved = std::move(rows[i]);
      parked_.push_back(std::move(running_[i]));
    }
    running_.clear();
  }

  /// Runs the first parked sequence, with all that can join it.
  void join() {
    std::vector<Decoder::Snapshot> rows;
    for (std::unique_ptr<Sequence>& sequence : parked_) {
      if (!rows.empty() && !decoder_.can_join(rows[0], *sequence->saved)) continue;
      rows.push_back(*std::exchange(sequence->saved, {}));
      running_.push_back(std::move(sequence));
    }
    std::erase(parked_, nullptr);
    cached_.reset();
    decoder_.join(rows);
    if (running_.size() > 1) return;
    cached_ = running_[0]->prompt;
    cached_->tokens.pop_back();
  }

  /// How much of the cache can serve a prompt. Its last token must run, for its logits.
  int64_t reusable_length(std::span<const int64_t> tokens) const {
    const Abilities& can = decoder_.abilities();
    const std::vector<int64_t>& held = cached_->tokens;
    const int64_t shared =
        std::ranges::mismatch(held, tokens.first(tokens.size() - 1)).in1 - held.begin();
    // After a first pass, tokens go in one at a time, which costs several times as much for each.
    const bool is_worth_it = !can.has_first_pass || 8 * (std::ssize(tokens) - shared - 1) < shared;
    return can.is_tokenwise && is_worth_it && (can.rewinds || shared == std::ssize(held)) ? shared
                                                                                          : 0;
  }

  void prefill(Sequence& sequence) {
    const Prompt& prompt = sequence.prompt;
    if (!cached_ || (has_encoder_ && !identical(cached_->source, prompt.source))) {
      cached_.reset();
      decoder_.restart(decoder_.encode(prompt.source, *cancel_));
      cached_ = {{}, prompt.source};
    }
    const int64_t reused = reusable_length(prompt.tokens);
    rewind(reused);
    progress_.reused_tokens += reused;
    progress_.computed_tokens += std::ssize(prompt.tokens) - reused;
    Tensor logits = catch_up(prompt.tokens);
    take_token(sequence, last_row_of(logits));
  }

  void rewind(int64_t length) {
    decoder_.rewind(length);
    cached_->tokens.resize(length);
  }

  /// Feeds the one sequence in the decoder.
  Tensor feed(std::span<const int64_t> tokens, bool wants_logits) {
    // If this fails half way, nothing is known of the cache.
    Prompt held = *std::exchange(cached_, {});
    Tensor logits = decoder_.feed(tokens, wants_logits, *cancel_);
    if (decoder_.abilities().has_cache)
      held.tokens.insert(held.tokens.end(), tokens.begin(), tokens.end());
    cached_ = std::move(held);
    return logits;
  }

  /// Feeds the tokens that the cache lacks, and returns logits that end with the last one's.
  Tensor catch_up(std::span<const int64_t> tokens) {
    const Abilities& can = decoder_.abilities();
    for (tokens = tokens.subspan(cached_->tokens.size()); tokens.size() > 1;) {
      const bool is_first = cached_->tokens.empty();
      if (!can.has_cache || (can.has_first_pass ? is_first : !can.is_tokenwise)) break;
      // The last token runs alone, so that no other gets logits.
      const int64_t rest = std::ssize(tokens) - 1;
      const int64_t count = can.has_first_pass ? 1 : ceil_div(rest, ceil_div(rest, kChunkTokens));
      feed(tokens.first(count), /*wants_logits=*/false);
      tokens = tokens.subspan(count);
    }
    return feed(tokens, /*wants_logits=*/true);
  }

  void decode_alone(Sequence& sequence) {
    const Abilities& can = decoder_.abilities();
    const std::vector<int64_t>& tokens = sequence.prompt.tokens;
    const int64_t held = std::ssize(tokens) - 1;
    if (std::ranges::count(can.switch_lengths, held) > 0) rewind(0);
    std::vector<int64_t> fed{tokens.back()};
    if (options_.speculate && gives_all_logits_) {
      const int64_t most = std::min({can.exact_tokens, context_length_ - std::ssize(tokens),
                                     options_.max_tokens - sequence.new_tokens});
      std::ranges::copy(guess_next(tokens, most - 1), std::back_inserter(fed));
    }
    if (fed.size() == 1) {
      Tensor logits = catch_up(tokens);
      return take_token(sequence, last_row_of(logits));
    }
    Tensor logits = feed(fed, /*wants_logits=*/true);
    gives_all_logits_ = logits.shape()[1] == std::ssize(fed);
    int64_t right = 0;
    while (gives_all_logits_) {
      take_token(sequence, row_of(logits, right++));
      if (has_ended(running_[0]) || right == std::ssize(fed) || tokens.back() != fed[right]) break;
      ++progress_.guessed_tokens;
    }
    rewind(held + right);
  }

  void decode_together() {
    std::vector<int64_t> fed;
    for (const auto& sequence : running_) fed.push_back(sequence->prompt.tokens.back());
    Tensor logits = decoder_.feed(fed, /*wants_logits=*/true, *cancel_);
    for (int64_t i = 0; i < std::ssize(running_); ++i) take_token(*running_[i], row_of(logits, i));
  }

  void take_token(Sequence& sequence, std::span<float> logits) {
    std::vector<int64_t>& tokens = sequence.prompt.tokens;
    const int64_t id = sequence.sampler.choose(logits, tokens, sequence.new_tokens == 0);
    Ending& ending = progress_.endings[sequence.number];
    if (std::ranges::count(options_.stop_tokens, id) > 0) {
      ending = Ending::StopToken;
      return;
    }
    tokens.push_back(id);
    fresh_.push_back({sequence.number, id});
    if (std::ssize(tokens) == context_length_) ending = Ending::ContextLength;
    if (++sequence.new_tokens == options_.max_tokens) ending = Ending::MaxTokens;
  }

  Decoder decoder_;
  int64_t context_length_;
  bool has_encoder_;
  /// Whether the decoder gives logits for each token, as checking a guess needs.
  bool gives_all_logits_ = true;
  /// What the decoder holds, if that is one sequence.
  std::optional<Prompt> cached_;

  GenerateOptions options_;
  Progress progress_;
  const Cancel* cancel_ = nullptr;
  /// Sequences wait for their prompt to be computed, and are then in the decoder or parked.
  std::deque<std::unique_ptr<Sequence>> waiting_;
  Sequences running_;
  Sequences parked_;
  /// Whether the sequence in the decoder is new, and has yet to join the parked ones.
  bool needs_joining_ = false;
  std::vector<Token> fresh_;
};

Generator::Generator(const Model& model) : state_(std::make_unique<State>(model)) {}
Generator::Generator(Generator&& other) noexcept = default;
Generator& Generator::operator=(Generator&& other) noexcept = default;
Generator::~Generator() = default;

Generator::State& Generator::state() const {
  require(state_ != nullptr, "a generator was used after it had been moved from");
  return *state_;
}

void Generator::start(std::vector<Prompt> prompts, const GenerateOptions& options) {
  state().start(std::move(prompts), options);
}

std::vector<Token> Generator::next(const std::function<bool()>& cancel) {
  return state().next(cancel);
}

const Progress& Generator::progress() const { return state().progress(); }

std::vector<int64_t> Generator::generate(Prompt prompt, const GenerateOptions& options) {
  start({std::move(prompt)}, options);
  std::vector<int64_t> ids;
  for (std::vector<Token> tokens = next(); !tokens.empty(); tokens = next()) {
    for (const Token& token : tokens) ids.push_back(token.id);
  }
  return ids;
}

}  // namespace ferrule::text
