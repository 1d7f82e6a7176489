#include "tools/compare/verify.h"

#include <algorithm>
#include <array>

#include "base/convert.h"
#include "base/data_type.h"
#include "base/resources.h"
#include "engine/build/compile.h"
#include "engine/build/devices.h"
#include "engine/build/samples.h"
#include "engine/run/checks.h"
#include "engine/text.h"
#include "passes/rewriter.h"
#include "passes/simplify/simplify.h"
#include "runtime/executor.h"
#include "tools/compare/difference.h"
#include "tools/compare/roundings.h"
#include "tools/compare/runs.h"

namespace ferrule::tools {
namespace {

/// Runs a model on the CPU's optimized kernels, without simplifying it.
class Trial {
 public:
  /// `original` is the original model's roundings, or null if `model` is the original.
  Trial(const ir::Model& model, const engine::Signature& signature, const Values& given,
        ThreadPool& pool, const Roundings* original)
      : pool_(pool) {
    std::vector<std::string> fed;
    for (const ValueInfo& input : signature.inputs_with_defaults) {
      if (given.contains(input.name)) fed.push_back(input.name);
    }
    const ir::GraphPtr graph = engine::working_graph(model, fed);
    engine::require_supported(*graph);
    seed_random_nodes(*graph);
    engine::set_input_facts(*graph, signature);
    passes::fold(*graph);
    roundings_ = expose_roundings(*graph);
    output_count_ = graph->outputs().size();
    if (original == nullptr) {
      expose_matmuls(*graph);
    } else {
      fed_roundings_ = feed_roundings(*graph, roundings_, *original);
    }
    const auto backend = engine::Target({}).backend;
    Team team(pool);
    backend->lower(*graph, team, {});
    program_.emplace(graph, backend);
  }

  const Roundings& roundings() const { return roundings_; }

  /// The memory that a run would take. Throws if the shapes do not fit the model.
  double bytes_for(const engine::Signature& signature, const Shapes& shapes) const {
    const runtime::Program& program = program_.value();
    std::vector<ir::Fact> facts;
    for (const ValueInfo& input : signature.inputs) {
      ir::Fact& fact = facts.emplace_back(engine::shapeless_fact_of(input.type));
      if (input.type.kind == Value::Kind::Tensor) fact.shape = ir::to_dims(shapes.at(input.name));
    }
    const runtime::PlanReport plan = runtime::Executor(program, pool_).plan(facts);
    auto bytes = static_cast<double>(plan.workspace_bytes);
    facts.insert(facts.end(), plan.outputs.begin(), plan.outputs.end());
    for (const ir::Fact& fact : facts) {
      if (fact.is_concrete())
        bytes += static_cast<double>(element_count(fact.sizes())) * element_size(fact.type);
    }
    return bytes;
  }

  /// Returns the model's outputs, and then the tensors of roundings(). `original` is what the
  /// original returned for these inputs.
  std::vector<Value> run(const Values& inputs, std::span<const Value> original = {}) const {
    const runtime::Program& program = program_.value();
    std::vector<Value> arguments;
    const std::span all(program.graph().inputs);
    for (const ir::Variable* input : all.first(all.size() - fed_roundings_.size()))
      arguments.push_back(inputs.at(input->name()));
    for (const size_t place : fed_roundings_) arguments.push_back(original[place]);
    std::vector<Value> outputs(program.outputs().size());
    runtime::Executor(program, pool_).run(arguments, outputs);
    outputs.resize(output_count_);
    return outputs;
  }

 private:
  /// Makes each MatMul's and convolution's result an output. Otherwise lowering would fold the
  /// nodes that follow into its weights.
  static void expose_matmuls(ir::Graph& graph) {
    std::vector<ir::Variable*> outputs = graph.outputs();
    for (const ir::Node& node : graph.nodes()) {
      if (node.is("Conv") || node.is("ConvTranspose") || node.is("MatMul") || node.is("Gemm")) {
        if (!node.output()->is_output()) outputs.push_back(node.output());
      }
    }
    graph.set_outputs(std::move(outputs));
  }

  ThreadPool& pool_;
  size_t output_count_ = 0;
  Roundings roundings_;
  /// As feed_roundings() returns them.
  std::vector<size_t> fed_roundings_;
  std::optional<runtime::Program> program_;
};

/// Input shapes to try, the likeliest first. There is only one set if the options give any shape or
/// input.
std::vector<Shapes> likely_shapes(const engine::Signature& signature,
                                  const VerifyOptions& options) {
  Shapes given = engine::shapes_of(options.inputs);
  given.insert(options.shapes.begin(), options.shapes.end());
  const Shapes usual = engine::choose_shapes(signature, given, {});
  std::vector<Shapes> all{usual};
  // Sizes for a batch axis, and for any other axis. Models that restrict a size mostly want a
  // multiple of 32.
  constexpr std::array<std::pair<int64_t, int64_t>, 6> kSizes{
      {{2, 96}, {1, 256}, {1, 512}, {64, 64}, {2, 32}, {3, 3}}};
  for (const auto& [batch, other] : kSizes) {
    Shapes shapes = usual;
    for (const ValueInfo& input : signature.inputs) {
      Shape& shape = shapes.at(input.name);
      for (size_t axis = 0; given.empty() && input.type.shape && axis < shape.size(); ++axis) {
        const bool is_channels = shape[axis] == 3;
        if (!(*input.type.shape)[axis].size && !is_channels)
          shape[axis] = shape[axis] == 1 ? batch : other;
      }
    }
    if (std::ranges::count(all, shapes) == 0) all.push_back(std::move(shapes));
  }
  return all;
}

/// Adds 1 to the integer inputs, for a model that divides by them. Inputs in `given` are unchanged.
Values without_zero_integers(Values values, const Values& given) {
  for (auto& [name, value] : values) {
    if (given.contains(name) || !value.is_tensor() || !is_integer(value.tensor().type())) continue;
    Tensor int64s = converted(value.tensor(), DataType::Int64).clone();
    for (int64_t& number : std::span(int64s.data<int64_t>(), int64s.size())) ++number;
    value = converted(int64s, value.tensor().type());
  }
  return values;
}

struct Sample {
  Values inputs;
  std::vector<Value> outputs;
};

Sample sample_of(const Trial& trial, const engine::Signature& signature, const Values& given,
                 const Shapes& shapes) {
  Values inputs = given;
  for (const ValueInfo& input : signature.inputs) {
    if (!inputs.contains(input.name))
      inputs[input.name] = engine::random_value(input, shapes.at(input.name));
  }
  try {
    return {inputs, trial.run(inputs)};
  } catch (const Error&) {
    inputs = without_zero_integers(inputs, given);
    return {inputs, trial.run(inputs)};
  }
}

/// Up to two samples that the model accepts. Throws if it accepts none.
std::vector<Sample> accepted_samples(const Trial& trial, const engine::Signature& signature,
                                     const VerifyOptions& options) {
  const std::vector<Shapes> choices = likely_shapes(signature, options);
  std::vector<Sample> samples;
  std::string first_fault;
  // Guessed sizes may multiply to more than any machine has, so small samples come first.
  for (const double most_bytes : {16e6, 2e9}) {
    for (const Shapes& shapes : choices) {
      try {
        if (choices.size() > 1 && trial.bytes_for(signature, shapes) > most_bytes) continue;
        samples.push_back(sample_of(trial, signature, options.inputs, shapes));
        if (samples.size() == 2) break;
      } catch (const Error& error) {
        if (!first_fault.empty()) continue;
        first_fault = fmt::format("on {}, {}", engine::format_shapes(shapes), error.what());
      }
    }
    if (!samples.empty()) return samples;
  }
  fail("no random input suits it ({}). Give one with --input, or its sizes with --shapes",
       first_fault.empty() ? "all are too large" : first_fault);
}

}  // namespace

Verdict verify(const ir::Model& original, const ir::Model& rewritten,
               const VerifyOptions& options) {
  const engine::Signature signature = engine::declared_signature(*original.graph);
  for (const auto& [name, value] : options.inputs) {
    engine::check_input(input_at(signature, find_input(signature, name)), value, {}, "the model");
  }
  engine::choose_shapes(signature, options.shapes, {});  // Only to validate the shapes.
  ThreadPool pool(options.threads == 0 ? default_thread_count() : options.threads);
  Verdict verdict;
  std::vector<Sample> samples;
  Roundings roundings;
  try {
    const Trial trial(original, signature, options.inputs, pool, /*original=*/nullptr);
    samples = accepted_samples(trial, signature, options);
    roundings = trial.roundings();
  } catch (const Error& error) {
    return {.obstacle = error.what()};
  }
  try {
    const Trial trial(rewritten, signature, options.inputs, pool, &roundings);
    for (const Sample& sample : samples) {
      verdict.samples.push_back(engine::shapes_of(sample.inputs));
      const std::vector<Value> outputs = trial.run(sample.inputs, sample.outputs);
      const auto compare = [&](size_t expected, size_t actual, const char* what,
                               const std::string& name) {
        const Difference found = difference(sample.outputs.at(expected), outputs.at(actual));
        verdict.error = std::max(verdict.error, found.relative);
        require(!found.exceeds(options.tolerance), "{} \"{}\" differs{}", what, name, found.text());
      };
      for (const auto& [name, rounding] : trial.roundings()) {
        for (size_t i = 0; i < rounding.operands.size(); ++i) {
          compare(roundings.at(name).operands[i], rounding.operands[i], "what is rounded to", name);
        }
      }
      for (size_t i = 0; i < signature.outputs.size(); ++i) {
        compare(i, i, "output", signature.outputs[i].name);
      }
    }
  } catch (const Error& error) {
    verdict.difference = error.what();
  }
  return verdict;
}

}  // namespace ferrule::tools
