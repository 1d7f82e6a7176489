// BeamSearch, and WhisperBeamSearch, which adds a temperature and the rules of timestamps.
#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/tensors.h"
#include "ops/generation/beams.h"
#include "ops/generation/search.h"

namespace ferrule::ops::generation {
namespace {

class BeamSearch final : public Search {
 public:
  BeamSearch(const Node& node, int64_t default_model_type)
      : Search(node, {.repetition_penalty = 6, .decoder_input_ids = 10}, default_model_type),
        stops_early_(node.attributes.flag("early_stopping")),
        no_speech_(token_attribute(node, "no_speech_token_id", -1)),
        timestamps_{token_attribute(node, "beginning_timestamp_token_id", -1),
                    token_attribute(node, "no_timestamps_token_id", -1),
                    token_attribute(node, "start_of_lm_token_id", -1),
                    token_attribute(node, "decoder_start_token_id", -1),
                    token_attribute(node, "translate_token_id", -1),
                    token_attribute(node, "transcribe_token_id", -1)} {
    require(node.input(kWidth) != nullptr && node.input(kReturned) != nullptr,
            "it needs the inputs num_beams and num_return_sequences");
    if (node.output(kCrossScores) != nullptr || node.input(kExtraTokens) != nullptr ||
        node.attributes.is_nonzero("decoder_output_cross_qk")) {
      fail(ErrorKind::Unsupported,
           "cross_qk and extra_decoding_ids are not supported; export the model for the CPU");
    }
  }

  void infer(Inference& rule) const override {
    rule.set_fact(0, Fact::tensor(DataType::Int32, Dims(3)));
    const DataType type = rule.has(kLengthPenalty) ? rule.type(kLengthPenalty) : DataType::Float32;
    rule.set_fact(kSequenceScores, Fact::tensor(type, Dims(2)));
    rule.set_fact(kStepScores, Fact::tensor(type, Dims(4)));
    rule.set_fact(kNoSpeech, Fact::tensor(type, Dims(1)));
  }

  void run(Call& call) const override {
    constexpr int64_t kMostBeams = 1024;
    const Prompt prompt = prompt_of(call);
    const int64_t max_length = max_length_of(call, prompt);
    const int64_t batch = prompt.start.shape()[0];
    const int64_t steps = max_length - prompt.start.shape()[1];
    const int64_t width = count_input(call, kWidth, "num_beams", 1, kMostBeams);
    const int64_t returned = count_input(call, kReturned, "num_return_sequences", 1, width);
    const BeamSettings settings{
        width, end_token(),
        static_cast<float>(scalar_input(call, kLengthPenalty, "length_penalty", 1)), stops_early_};
    Tensor sequences = uninitialized(DataType::Int32, {batch, returned, max_length});
    std::fill_n(sequences.data<int32_t>(), sequences.size(), prompt.pad);

    Decoder decoder(call, subgraphs(), prompt);
    const int64_t vocabulary = vocabulary_of(decoder);
    require(vocabulary > 1, "the vocabulary must have at least two tokens");
    const ScoreRules rules = whole_rules(call, vocabulary);
    if (call.wants(kNoSpeech)) set_scores(call, kNoSpeech, no_speech(decoder, batch, vocabulary));
    const bool keeps_scores = call.wants(kStepScores);
    Tensor scores(DataType::Float32, {keeps_scores ? steps : 1, batch, width, vocabulary});
    std::vector<Beams> searches;
    for (const Tokens& start : rows_of(prompt.start)) searches.emplace_back(settings, start);

    for (int64_t step = 0; step < steps; ++step) {
      if (step > 0) advance(decoder, searches, step == 1 ? 1 : width);
      for (int64_t i = 0; i < batch; ++i) {
        if (searches[i].is_done()) {
          searches[i].pad(prompt.pad);
          continue;
        }
        const int64_t first = ((keeps_scores ? step * batch : 0) + i) * width * vocabulary;
        extend(searches[i], i, step == 0, decoder, rules,
               {scores.data<float>() + first, static_cast<size_t>(width * vocabulary)});
      }
      if (std::ranges::all_of(searches, &Beams::is_done)) break;
    }

    Tensor totals = uninitialized(DataType::Float32, {batch, returned});
    for (int64_t i = 0; i < batch * returned; ++i) {
      const Beam& beam = searches[i / returned].finish()[i % returned];
      std::ranges::copy(beam.tokens, sequences.data<int32_t>() + i * max_length);
      totals.data<float>()[i] = beam.score;
    }
    call.set(0, sequences);
    set_scores(call, kSequenceScores, totals);
    set_scores(call, kStepScores, scores);
  }

 private:
  enum Input : uint8_t {
    kWidth = 3,
    kReturned,
    kLengthPenalty,
    kProcessor = 11,
    kExtraTokens = 13,
    kTemperature,
  };
  enum Output : uint8_t { kSequenceScores = 1, kStepScores, kCrossScores, kNoSpeech };

  ScoreRules whole_rules(Call& call, int64_t vocabulary) const {
    ScoreRules rules = rules_of(call, vocabulary);
    const double temperature = scalar_input(call, kTemperature, "temperature", 1);
    if (temperature > 0) rules.temperature = static_cast<float>(temperature);
    if (count_input(call, kProcessor, "logits_processor", 0, 1) == 1 &&
        subgraphs().type == ModelType::Speech) {
      require(timestamps_.first_time >= 0,
              "timestamps need the attribute beginning_timestamp_token_id; export the model again");
      rules.timestamps = timestamps_;
    }
    return rules;
  }

  /// Scores the next tokens of one prompt's beams in `scores`, and takes the best.
  static void extend(Beams& beams, int64_t prompt, bool is_first, const Decoder& decoder,
                     const ScoreRules& rules, std::span<float> scores) {
    const size_t width = beams.open().size();
    const size_t vocabulary = scores.size() / width;
    for (size_t i = 0; i < width; ++i) {
      // The first step has run only one row for each prompt.
      const int64_t row =
          is_first ? prompt : prompt * static_cast<int64_t>(width) + static_cast<int64_t>(i);
      const std::span<const float> logits = decoder.logits(row).first(vocabulary);
      const std::span<float> own = scores.subspan(i * vocabulary, vocabulary);
      const float total = log_sum_exp(logits);
      std::ranges::transform(logits, own.begin(), [&](float logit) { return logit - total; });
      rules.apply(own, beams.open()[i].tokens, prompt, is_first);
      for (float& score : own) score += beams.open()[i].score;
    }
    beams.extend(scores);
  }

  static void advance(Decoder& decoder, const std::vector<Beams>& searches, int64_t rows_of_each) {
    std::vector<Tokens> sequences;
    std::vector<int64_t> parents;
    for (int64_t i = 0; i < std::ssize(searches); ++i) {
      for (const Beam& beam : searches[i].open()) {
        sequences.push_back(beam.tokens);
        parents.push_back(i * rows_of_each + beam.parent % rows_of_each);
      }
    }
    decoder.advance(sequences, parents);
  }

  /// The probability that the first generated token is the one for silence.
  Tensor no_speech(const Decoder& decoder, int64_t batch, int64_t vocabulary) const {
    require(no_speech_ >= 0 && no_speech_ < vocabulary,
            "no_speech_token_id is {}, but the vocabulary has {} tokens", no_speech_, vocabulary);
    Tensor result = uninitialized(DataType::Float32, {batch});
    for (int64_t row = 0; row < batch; ++row) {
      const auto logits = decoder.logits(row).first(static_cast<size_t>(vocabulary));
      result.data<float>()[row] = std::exp(logits[no_speech_] - log_sum_exp(logits));
    }
    return result;
  }

  static void set_scores(Call& call, size_t output, const Tensor& scores) {
    if (!call.wants(output)) return;
    call.set(output, call.has(kLengthPenalty) ? converted(scores, call.input(kLengthPenalty).type())
                                              : scores);
  }

  bool stops_early_;
  int32_t no_speech_;
  TimestampTokens timestamps_;
};

const Registration kBeamSearchOperators{
    {"BeamSearch", make<BeamSearch, 0>, kDynamic, kMicrosoftDomain},
    {"WhisperBeamSearch", make<BeamSearch, 2>, kDynamic, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops::generation
