// A model's engines, with the cache of one sequence or of a batch.
#pragma once

#include <span>

#include "text/abilities.h"
#include "text/rows.h"

namespace ferrule::text {

using Cancel = std::function<bool()>;

class Decoder {
 public:
  /// One sequence, taken out of the decoder.
  struct Snapshot {
    int64_t length = 0;
    Values states;
    /// What comes from the encoder, by the decoder's names.
    Values encoded;
  };

  explicit Decoder(const Model& model);

  const Abilities& abilities() const { return abilities_; }
  /// The tokens that the model knows, if its logits show that.
  std::optional<int64_t> vocabulary() const { return vocabulary_; }
  /// What the cache holds of each sequence.
  std::span<const int64_t> lengths() const { return lengths_; }

  /// Starts one empty sequence. With an encoder, `encoded` is what encode() gave.
  void restart(Values encoded);
  Values encode(const Tensor& source, const Cancel& cancel) const;
  /// Goes back to the first `length` tokens of the one sequence.
  void rewind(int64_t length);

  /// Adds the same number of tokens to each sequence. With `wants_logits`, returns them as float32,
  /// sequences x tokens x vocabulary. If it throws, the cache is as it was.
  Tensor feed(std::span<const int64_t> tokens, bool wants_logits, const Cancel& cancel);

  std::vector<Snapshot> split() const;
  bool can_join(const Snapshot& a, const Snapshot& b) const;
  void join(std::span<const Snapshot> sequences);

 private:
  void check_inputs(const Engine& engine) const;
  void set_inputs(const Engine& engine, Context& context, std::span<const int64_t> tokens) const;
  Tensor run_first_pass(std::span<const int64_t> tokens, const Cancel& cancel);
  Alignment alignment_of(const std::string& input) const;

  Model model_;
  Abilities abilities_;
  std::map<std::string, std::string> caches_;
  std::optional<int64_t> vocabulary_;
  Context context_;
  std::vector<int64_t> lengths_{0};
  /// Of each sequence, and of the batch.
  std::vector<Values> encoded_rows_{1};
  Values encoded_;
};

}  // namespace ferrule::text
