#include "text/decoder.h"

#include <algorithm>

#include "base/convert.h"
#include "base/tensors.h"
#include "engine/caches.h"
#include "text/feeds.h"

namespace ferrule::text {
namespace {

constexpr const char* kLogits = "logits";
constexpr const char* kEncoderStates = "encoder_hidden_states";
constexpr const char* kEncoderMask = "encoder_attention_mask";

bool comes_from_encoder(const ValueInfo& input) {
  return input.name == kEncoderStates || input.name == kEncoderMask ||
         engine::is_cross_cache(input);
}

const ValueInfo& logits_of(const Engine& decoder) {
  const auto found = std::ranges::find(decoder.outputs(), kLogits, &ValueInfo::name);
  require(found != decoder.outputs().end(),
          "the decoder has no output \"logits\". Export it for text generation, with its head");
  return *found;
}

Tensor ones(DataType type, const Shape& shape) {
  return converted(Tensor::from(shape, std::vector<int64_t>(element_count(shape), 1)), type);
}

}  // namespace

Decoder::Decoder(const Model& model)
    : model_(model),
      abilities_(model),
      caches_(find_caches(model.decoder)),
      context_(model.decoder) {
  if (const auto& axes = logits_of(model.decoder).type.shape; axes && !axes->empty()) {
    vocabulary_ = axes->back().size;
  }
  check_inputs(model.decoder);
  if (model.first_decoder) check_inputs(*model.first_decoder);
  for (const auto& [past, present] : caches_) context_.keep_state(past, present);
}

void Decoder::check_inputs(const Engine& engine) const {
  require(input_named(engine, "input_ids") != nullptr,
          "the decoder has no input \"input_ids\". Export it with its embedding");
  for (const ValueInfo& input : engine.inputs()) {
    if (describes_tokens(input) || caches_.contains(input.name)) continue;
    require(comes_from_encoder(input),
            "the decoder has the input \"{}\", which a generator cannot make. Run it in a Context",
            input.name);
    require(model_.encoder.has_value(),
            "the decoder has the input \"{}\", so it needs an encoder. Give it one", input.name);
    require(!engine::is_cross_cache(input) || abilities_.has_first_pass ||
                engine::present_of(input, model_.encoder->outputs()) != nullptr,
            "the decoder has the input \"{}\", which nothing computes. Use a merged decoder, or "
            "give the one for the prompt too",
            input.name);
  }
}

Values Decoder::encode(const Tensor& source, const Cancel& cancel) const {
  if (!model_.encoder) return {};
  const Engine& encoder = *model_.encoder;
  Shape shape{1};
  for (const int64_t size : source.shape()) shape.push_back(size);
  Values inputs;
  for (const ValueInfo& input : encoder.inputs()) {
    const DataType type = input.type.element_type;
    inputs[input.name] = input.name == "attention_mask" ? ones(type, {1, shape[1]})
                                                        : converted(source.reshaped(shape), type);
  }
  const Values outputs = encoder.run(inputs, {cancel});
  const Tensor& states = outputs.at(encoder.outputs().front().name).tensor();
  require(states.rank() == 3, "the encoder gives {}, not a sequence of vectors", states.shape());
  Values encoded{{kEncoderStates, states},
                 {kEncoderMask, ones(DataType::Int64, {1, states.shape()[1]})}};
  for (const ValueInfo& input : model_.decoder.inputs()) {
    const ValueInfo* present = engine::present_of(input, encoder.outputs());
    if (present != nullptr && engine::is_cross_cache(input)) {
      encoded[input.name] = outputs.at(present->name);
    }
  }
  return encoded;
}

void Decoder::restart(Values encoded) {
  context_.reset_state();
  lengths_ = {0};
  encoded_rows_ = {encoded};
  encoded_ = std::move(encoded);
}

void Decoder::rewind(int64_t length) {
  if (length == lengths_[0]) return;
  // Truncating to nothing keeps the memory, which the system would have to clear again.
  abilities_.rewinds ? context_.truncate_state(length) : context_.reset_state();
  lengths_[0] = length;
}

void Decoder::set_inputs(const Engine& engine, Context& context,
                         std::span<const int64_t> tokens) const {
  for (const ValueInfo& input : engine.inputs()) {
    if (describes_tokens(input)) {
      context.set_input(input.name, feed_for(input, {tokens, lengths_, abilities_.padding}));
    } else if (const auto found = encoded_.find(input.name); found != encoded_.end()) {
      context.set_input(input.name, converted(found->second.tensor(), input.type.element_type));
    } else if (engine::is_cross_cache(input)) {
      // A merged decoder's first pass computes this, and does not read it.
      context.set_input(input.name,
                        Tensor(input.type.element_type, engine::state_shape(input, nullptr, 1, 0)));
    }
  }
}

Tensor Decoder::run_first_pass(std::span<const int64_t> tokens, const Cancel& cancel) {
  const Engine& engine = model_.first_decoder ? *model_.first_decoder : model_.decoder;
  std::optional<Context> own;
  Context& context = model_.first_decoder ? own.emplace(engine) : context_;
  set_inputs(engine, context, tokens);
  context.run({cancel});
  for (const ValueInfo& input : model_.decoder.inputs()) {
    const bool is_state = caches_.contains(input.name);
    if (is_state ? !own : !engine::is_cross_cache(input)) continue;
    const ValueInfo* present = engine::present_of(input, engine.outputs());
    require(present != nullptr, "the prompt's decoder has no output for the cache \"{}\"",
            input.name);
    const Value& value = context.output(present->name);
    if (is_state) {
      context_.set_input(input.name, value);
    } else {
      encoded_rows_[0][input.name] = encoded_[input.name] = value;
    }
  }
  return context.output(kLogits).tensor();
}

Tensor Decoder::feed(std::span<const int64_t> tokens, bool wants_logits, const Cancel& cancel) {
  Tensor logits;
  if (abilities_.has_first_pass && lengths_[0] == 0) {
    logits = run_first_pass(tokens, cancel);
  } else {
    set_inputs(model_.decoder, context_, tokens);
    context_.run({cancel, std::vector<std::string>(wants_logits ? 1 : 0, kLogits)});
    if (wants_logits) logits = context_.output(kLogits).tensor();
  }
  const int64_t batch = std::ssize(lengths_);
  const int64_t count = std::ssize(tokens) / batch;
  for (int64_t& length : lengths_) length += abilities_.has_cache ? count : 0;
  if (!wants_logits) return {};
  // Some decoders give only the last token's.
  require(logits.rank() >= 2 && logits.shape()[0] == batch && logits.size() > 0,
          "the decoder's logits are {}, for {} sequences of {} tokens", logits.shape(), batch,
          count);
  const int64_t width = logits.shape().back();
  return converted(logits, DataType::Float32)
      .reshaped({batch, logits.size() / batch / width, width});
}

Alignment Decoder::alignment_of(const std::string& input) const {
  if (input == kEncoderStates || input == kEncoderMask) return {1};
  const bool pads_left = caches_.contains(input) && abilities_.padding == Padding::Left;
  return {engine::length_axis(*input_named(model_.decoder, input)), pads_left};
}

std::vector<Decoder::Snapshot> Decoder::split() const {
  std::vector<Snapshot> rows(lengths_.size());
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = {lengths_[i], {}, encoded_rows_[i]};
  for (const auto& [name, present] : caches_) {
    const Tensor batch = context_.state(name).tensor();
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      rows[i].states[name] =
          rows.size() == 1 ? batch : take_row(batch, i, lengths_[i], alignment_of(name));
    }
  }
  return rows;
}

bool Decoder::can_join(const Snapshot& a, const Snapshot& b) const {
  const auto source_shape = [](const Snapshot& row) {
    return row.encoded.empty() ? Shape() : row.encoded.at(kEncoderMask).tensor().shape();
  };
  return (abilities_.padding != Padding::None || a.length == b.length) &&
         (input_named(model_.decoder, kEncoderMask) != nullptr ||
          source_shape(a) == source_shape(b));
}

void Decoder::join(std::span<const Snapshot> sequences) {
  const auto joined = [&](Values Snapshot::* values, const std::string& name) {
    std::vector<Tensor> rows;
    for (const Snapshot& sequence : sequences) rows.push_back((sequence.*values).at(name).tensor());
    return join_rows(rows, alignment_of(name));
  };
  restart({});
  for (const auto& [name, value] : sequences[0].encoded) {
    encoded_[name] = joined(&Snapshot::encoded, name);
  }
  for (const auto& [name, present] : caches_) {
    context_.set_input(name, joined(&Snapshot::states, name));
  }
  lengths_.clear();
  encoded_rows_.clear();
  for (const Snapshot& sequence : sequences) {
    lengths_.push_back(sequence.length);
    encoded_rows_.push_back(sequence.encoded);
  }
}

}  // namespace ferrule::text
