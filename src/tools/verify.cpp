#include "tools/verify.h"

#include <algorithm>
#include <array>

#include "engine/checks.h"
#include "engine/compile.h"
#include "engine/devices.h"
#include "engine/samples.h"
#include "engine/text.h"
#include "passes/rewriter.h"
#include "passes/simplify.h"
#include "runtime/executor.h"
#include "tools/difference.h"

namespace ferrule::tools {
namespace {

/// A model on the CPU's fast kernels.
class Trial {
 public:
  Trial(const ir::Model& model, const engine::Signature& signature, const Values& given,
        ThreadPool& pool)
      : pool_(pool) {
    std::vector<std::string> fed;
    for (const ValueInfo& input : signature.inputs_with_defaults) {
      if (given.contains(input.name)) fed.push_back(input.name);
    }
    const ir::GraphPtr graph = engine::working_graph(model, fed);
    engine::require_supported(*graph);
    passes::for_each_graph(*graph, [](ir::Graph& each) { seed_random_nodes(each); });
    engine::set_input_facts(*graph, signature);
    passes::fold(*graph);
    const auto backend = engine::open_backend({});
    Team team(pool);
    backend->lower(*graph, team, {});
    program_.emplace(graph, backend);
  }

  std::vector<Value> run(const Values& inputs) const {
    const runtime::Program& program = program_.value();
    std::vector<Value> arguments;
    for (const ir::Variable* input : program.graph().inputs)
      arguments.push_back(inputs.at(input->name()));
    std::vector<Value> outputs(program.outputs().size());
    runtime::Executor(program, pool_).run(arguments, outputs);
    return outputs;
  }

 private:
  static void seed_random_nodes(ir::Graph& graph) {
    for (ir::Node& node : graph.nodes()) {
      if (!node.domain.empty() || !ops::has_trait(node, ops::kRandom)) continue;
      node.attributes.set("seed", node.is("Dropout") ? ir::Attribute::Content(1) : 1.0F);
    }
  }

  ThreadPool& pool_;
  std::optional<runtime::Program> program_;
};

/// `change` gives each free size that the options leave open, from the usual guess.
Values sample_for(const engine::Signature& signature, const VerifyOptions& options,
                  FunctionRef<int64_t(int64_t)> change) {
  Shapes given = options.shapes;
  for (const auto& [name, value] : options.inputs) {
    if (value.is_tensor()) given[name] = value.tensor().shape();
  }
  Shapes shapes = engine::choose_shapes(signature, given, {});
  Values values = options.inputs;
  for (const ValueInfo& input : signature.inputs) {
    Shape& shape = shapes.at(input.name);
    for (size_t axis = 0; given.empty() && input.type.shape && axis < shape.size(); ++axis) {
      if (!(*input.type.shape)[axis].size) shape[axis] = change(shape[axis]);
    }
    if (!values.contains(input.name)) values[input.name] = engine::random_value(input, shape);
  }
  return values;
}

struct Sample {
  Values inputs;
  std::vector<Value> outputs;
};

/// Up to two samples that the model accepts. Throws if it accepts none.
std::vector<Sample> accepted_samples(const Trial& trial, const engine::Signature& signature,
                                     const VerifyOptions& options) {
  // Most models that are particular about a size want a multiple of 32, or a power of 2.
  using Change = int64_t (*)(int64_t);
  constexpr std::array<Change, 4> kChanges{
      [](int64_t size) { return size; },
      [](int64_t size) -> int64_t { return size == 1   ? 2
                                           : size < 32 ? size
                                                       : 96; },
      [](int64_t size) -> int64_t { return size < 32 ? size : 256; },
      [](int64_t size) -> int64_t { return size < 32 ? size : 512; }};
  std::vector<Sample> samples;
  std::vector<Shapes> tried;
  std::string first_fault;
  for (const Change change : kChanges) {
    Values inputs = sample_for(signature, options, change);
    if (samples.size() == 2 || std::ranges::count(tried, engine::shapes_of(inputs)) > 0) continue;
    tried.push_back(engine::shapes_of(inputs));
    try {
      samples.push_back({inputs, trial.run(inputs)});
    } catch (const Error& error) {
      if (first_fault.empty()) first_fault = error.what();
    }
  }
  require(!samples.empty(), "it does not run on {}: {}", engine::format_shapes(tried[0]),
          first_fault);
  return samples;
}

}  // namespace

Verdict verify(const ir::Model& original, const ir::Model& rewritten,
               const VerifyOptions& options) {
  const engine::Signature signature = engine::declared_signature(*original.graph);
  for (const auto& [name, value] : options.inputs) {
    engine::check_input(input_at(signature, find_input(signature, name)), value, {}, "the model");
  }
  engine::choose_shapes(signature, options.shapes, {});  // For its errors.
  ThreadPool pool(options.threads == 0 ? default_thread_count() : options.threads);
  Verdict verdict;
  std::vector<Sample> samples;
  try {
    samples =
        accepted_samples(Trial(original, signature, options.inputs, pool), signature, options);
  } catch (const Error& error) {
    return {.obstacle = error.what()};
  }
  try {
    const Trial trial(rewritten, signature, options.inputs, pool);
    for (const Sample& sample : samples) {
      verdict.samples.push_back(engine::shapes_of(sample.inputs));
      const std::vector<Value> outputs = trial.run(sample.inputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        const Difference found = difference(sample.outputs.at(i), outputs[i]);
        verdict.error = std::max(verdict.error, found.relative);
        require(!found.exceeds(options.tolerance), "output \"{}\" differs{}",
                signature.outputs[i].name, found.text());
      }
    }
  } catch (const Error& error) {
    verdict.difference = error.what();
  }
  return verdict;
}

}  // namespace ferrule::tools
