#include "ops/generation/decoder.h"

#include <algorithm>
#include <optional>

#include "base/convert.h"
#include "base/tensors.h"

namespace ferrule::ops::generation {
namespace {

Fact declared(const ir::Variable* input) { return input->declared.value_or(Fact()); }

Tensor matrix_of(const std::vector<Tokens>& rows, size_t first_column = 0) {
  const auto width = static_cast<int64_t>(rows[0].size() - first_column);
  Tensor matrix = uninitialized(DataType::Int32, {std::ssize(rows), width});
  auto* to = matrix.data<int32_t>();
  for (const Tokens& row : rows) to = std::copy_n(row.data() + first_column, width, to);
  return matrix;
}

/// The positions `parents` of an axis that has `count` of them.
Tensor gathered(const Tensor& x, size_t axis, int64_t count, const std::vector<int64_t>& parents) {
  require(x.rank() > axis && x.shape()[axis] == count,
          "a subgraph gives {}, which does not have its {} sequences on axis {}", x.shape(), count,
          axis);
  bool moves = std::ssize(parents) != count;
  for (int64_t i = 0; i < std::ssize(parents); ++i) moves |= parents[i] != i;
  if (!moves) return x;
  Shape shape = x.shape();
  shape[axis] = std::ssize(parents);
  Tensor y = uninitialized(x.type(), shape);
  const int64_t size = product(shape, axis + 1, shape.size());
  for (int64_t outer = 0, to = 0; outer < product(shape, 0, axis); ++outer) {
    for (const int64_t parent : parents) {
      copy_elements(x, (outer * count + parent) * size, y, to++ * size, size);
    }
  }
  return y;
}

/// A cache of no tokens for a subgraph's input, which ends in batch x heads x length x size.
Tensor empty_cache(const ir::Variable* input, size_t rank, int64_t batch) {
  const Fact fact = declared(input);
  require(fact.type != DataType::Undefined && fact.shape && fact.shape->size() == rank &&
              (*fact.shape)[rank - 3].is_constant() && fact.shape->back().is_constant(),
          "the cache \"{}\" must declare its type, a rank of {}, and its heads' number and size",
          input->name(), rank);
  const int64_t heads = (*fact.shape)[rank - 3].value();
  const int64_t size = fact.shape->back().value();
  return {fact.type, rank == 5 ? Shape{2, batch, heads, 0, size} : Shape{batch, heads, 0, size}};
}

/// The given mask, or else one that hides the padding. With `only_leading`, padding after the first
/// token stays visible, as it may be the token that ends the text.
Tensor mask_of(const Prompt& prompt, bool only_leading) {
  if (prompt.mask.type() != DataType::Undefined) return prompt.mask;
  std::vector<Tokens> rows = rows_of(prompt.source);
  for (Tokens& row : rows) {
    bool has_begun = false;
    for (int32_t& token : row) {
      has_begun = token != prompt.pad || (has_begun && only_leading);
      token = has_begun ? 1 : 0;
    }
  }
  return matrix_of(rows);
}

void expect_edges(const Node& node, std::string_view name, size_t inputs, size_t outputs) {
  const ir::Graph& body = node.attributes.graph(name);
  if (body.inputs.size() != inputs || body.outputs().size() != outputs) {
    fail(ErrorKind::InvalidModel, "its {} must have {} inputs and {} outputs, but has {} and {}",
         name, inputs, outputs, body.inputs.size(), body.outputs().size());
  }
}

ModelType model_type(const Node& node, int64_t fallback) {
  const int64_t type = node.attributes.integer("model_type", fallback);
  require(type >= 0 && type <= 2, "model_type must be 0, 1 or 2, but is {}", type);
  return static_cast<ModelType>(type);
}

}  // namespace

Subgraphs::Subgraphs(const Node& node, int64_t default_type)
    : type(model_type(node, default_type)) {
  const ir::Graph& decoder = node.attributes.graph("decoder");
  require(decoder.outputs().size() > 1 && !decoder.inputs.empty(),
          "its decoder must give logits and at least one cache");
  caches = decoder.outputs().size() - 1;
  // Such a decoder's caches are followed by past_sequence_length.
  if (is_integer(declared(decoder.inputs.back()).type)) {
    fail(ErrorKind::Unsupported,
         "a decoder whose past and present share a buffer is not supported; export the model for "
         "the CPU");
  }
  if (type == ModelType::DecoderOnly) {
    expect_edges(node, "decoder", 3 + caches, 1 + caches);
    if (node.attributes.has("init_decoder")) {
      expect_edges(node, "init_decoder", 3 + caches, 1 + caches);
    }
    return;
  }

  const bool has_mask = type == ModelType::EncoderDecoder;
  size_t count = has_mask ? 2 : 1;
  const auto has_more = [&] { return decoder.inputs.size() > count + 2 * caches; };
  takes_source = has_mask && has_more() && is_integer(declared(decoder.inputs[count]).type);
  if (takes_source) ++count;
  encoder_decodes = !has_mask || node.attributes.graph("encoder").inputs.size() == 3;
  takes_hidden_states = encoder_decodes && has_more();
  if (takes_hidden_states) ++count;
  expect_edges(node, "decoder", count + 2 * caches, 1 + caches);
  expect_edges(node, "encoder", has_mask && encoder_decodes ? 3 : 2,
               encoder_decodes ? 2 + 2 * caches : caches);
}

std::vector<Fact> input_facts(const ir::Graph& body) {
  std::vector<Fact> facts;
  for (const ir::Variable* input : body.inputs) {
    Fact& fact = facts.emplace_back(declared(input));
    if (!fact.shape) continue;
    // Files give one name to sizes that differ.
    for (Dim& size : *fact.shape) size = size.is_constant() ? size : fresh_symbol();
  }
  return facts;
}

std::vector<Tokens> rows_of(const Tensor& matrix) {
  std::vector<Tokens> rows;
  const int64_t width = matrix.shape()[1];
  for (int64_t row = 0; row < matrix.shape()[0]; ++row) {
    const int32_t* first = matrix.data<int32_t>() + row * width;
    rows.emplace_back(first, first + width);
  }
  return rows;
}

Decoder::Decoder(Call& call, const Subgraphs& subgraphs, const Prompt& prompt)
    : call_(call), subgraphs_(subgraphs), decoder_(call.node().attributes.graph("decoder")) {
  if (subgraphs.type == ModelType::DecoderOnly) {
    start_decoder_only(prompt);
  } else {
    start_with_encoder(prompt);
  }
}

std::span<const float> Decoder::logits(int64_t row) const {
  return {logits_.data<float>() + ((row + 1) * logits_.shape()[1] - 1) * vocabulary(),
          static_cast<size_t>(vocabulary())};
}

void Decoder::start_decoder_only(const Prompt& prompt) {
  std::vector<Tokens> positions = rows_of(prompt.source);
  for (Tokens& row : positions) {
    int32_t next = 0;
    for (int32_t& token : row) token = token == prompt.pad ? 0 : next++;
    positions_.push_back(next);
  }
  context_ = {matrix_of(positions), mask_of(prompt, /*only_leading=*/false)};
  for (size_t i = 0; i < subgraphs_.caches; ++i) {
    caches_.push_back(empty_cache(decoder_.inputs[3 + i], 5, std::ssize(positions)));
  }
  const ir::Attributes& attributes = call_.node().attributes;
  decode(attributes.has("init_decoder") ? attributes.graph("init_decoder") : decoder_,
         {prompt.source});
}

void Decoder::start_with_encoder(const Prompt& prompt) {
  std::vector<Value> inputs{prompt.source};
  if (subgraphs_.takes_source) context_.push_back(prompt.source);
  if (subgraphs_.type == ModelType::EncoderDecoder) {
    inputs.emplace_back(context_.emplace_back(mask_of(prompt, /*only_leading=*/true)));
  }
  if (subgraphs_.encoder_decodes) inputs.emplace_back(prompt.start);
  const std::vector<Value> outputs = run(call_.node().attributes.graph("encoder"), inputs);
  if (subgraphs_.takes_hidden_states) context_.push_back(outputs[1].tensor());

  const int64_t batch = prompt.source.shape()[0];
  for (size_t i = 0; i < subgraphs_.caches; ++i) {
    cross_caches_.push_back(outputs[outputs.size() - subgraphs_.caches + i].tensor());
    caches_.push_back(subgraphs_.encoder_decodes
                          ? outputs[2 + i].tensor()
                          : empty_cache(decoder_.inputs[1 + context_.size() + i], 4, batch));
  }
  if (subgraphs_.encoder_decodes) {
    keep_logits(outputs[0], batch);
  } else {
    decode(decoder_, {prompt.start});
  }
}

void Decoder::advance(const std::vector<Tokens>& sequences, const std::vector<int64_t>& parents) {
  const int64_t rows = logits_.shape()[0];
  const bool has_encoder = subgraphs_.type != ModelType::DecoderOnly;
  for (Tensor& cache : caches_) cache = gathered(cache, has_encoder ? 0 : 1, rows, parents);
  // The rest is the same for all rows of a prompt, so it need not follow them about.
  if (std::ssize(parents) != rows) {
    for (Tensor& x : cross_caches_) x = gathered(x, 0, rows, parents);
    for (Tensor& x : context_) x = gathered(x, 0, rows, parents);
  }

  size_t first_token = sequences[0].size() - 1;
  if (has_encoder) {
    // A decoder that does not declare a length of 1 expects the whole sequence.
    const std::optional<Dims> shape = declared(decoder_.inputs[0]).shape;
    if (shape && shape->size() == 2 && !(*shape)[1].is(1)) first_token = 0;
  } else {
    Tokens positions;
    for (const int64_t parent : parents) positions.push_back(positions_[parent]);
    context_[0] = Tensor::from<int32_t>({std::ssize(parents), 1}, positions);
    for (int32_t& position : positions) ++position;
    positions_ = std::move(positions);
    std::vector<Tokens> mask = rows_of(context_[1]);
    for (Tokens& row : mask) row.push_back(1);
    context_[1] = matrix_of(mask);
  }
  decode(decoder_, {matrix_of(sequences, first_token)});
}

void Decoder::decode(const ir::Graph& body, std::vector<Value> inputs) {
  for (const std::vector<Tensor>* group : {&context_, &caches_, &cross_caches_}) {
    inputs.insert(inputs.end(), group->begin(), group->end());
  }
  const std::vector<Value> outputs = run(body, inputs);
  keep_logits(outputs[0], inputs[0].tensor().shape()[0]);
  for (size_t i = 0; i < caches_.size(); ++i) caches_[i] = outputs[1 + i].tensor();
}

/// The build has relied on input_facts(), so they are checked here.
std::vector<Value> Decoder::run(const ir::Graph& body, const std::vector<Value>& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Fact expected = declared(body.inputs[i]);
    const Tensor& x = inputs[i].tensor();
    bool fits = expected.type == DataType::Undefined || expected.type == x.type();
    if (expected.shape) {
      fits &= expected.shape->size() == x.rank();
      for (size_t axis = 0; fits && axis < x.rank(); ++axis) {
        const Dim& size = (*expected.shape)[axis];
        fits = !size.is_constant() || size.is(x.shape()[axis]);
      }
    }
    require(fits, "the subgraph's input \"{}\" is declared as {}, but gets {} {}",
            body.inputs[i]->name(), expected, x.type(), x.shape());
  }
  return call_.run_body(body, inputs);
}

void Decoder::keep_logits(const Value& logits, int64_t rows) {
  const Tensor& x = logits.tensor();
  require(is_floating(x.type()) && x.rank() == 3 && x.shape()[0] == rows && x.size() > 0,
          "the logits must be floats of {} x length x vocabulary, but are {} {}", rows, x.type(),
          x.shape());
  require(logits_.type() == DataType::Undefined || x.shape()[2] == vocabulary(),
          "the size of the vocabulary changes between steps, to {}", x.shape()[2]);
  logits_ = converted(x, DataType::Float32);
}

}  // namespace ferrule::ops::generation
