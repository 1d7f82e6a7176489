#include "tools/compare/runs.h"

#include <algorithm>
#include <unordered_set>

#include "base/tensors.h"
#include "engine/access.h"
#include "engine/build/compile.h"
#include "engine/run/checks.h"
#include "ops/interpreter.h"
#include "ops/schemas.h"
#include "passes/rewriter.h"
#include "tools/models.h"
#include "tools/steps/steps.h"

namespace ferrule::tools {
namespace {

Tensor with_channels_first(const Tensor& tensor) {
  Shape shape = tensor.shape();
  Ints strides = strides_of(shape);
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  Tensor moved = uninitialized(tensor.type(), shape);
  copy_strided(tensor, 0, strides, moved, 0, strides_of(shape), shape);
  return moved;
}

/// Reports an engine's variables under the model's tensor names and in its layout, each once.
class Translator {
 public:
  Translator(const ir::Graph& model, const TensorSink& sink) : model_(model), sink_(sink) {}

  void show(const ir::Variable& variable, const Value& value) {
    const std::string& name = variable.name();
    const std::string held(model_.find(name) != nullptr ? name : ir::tensor_held_by(name));
    if (held == name || !name.ends_with(ir::kChannelsLastSuffix)) {
      show(held, value);
    } else if (takes(held)) {
      sink_(held, with_channels_first(value.tensor()));
    }
    // A view has no step of its own, so its result is computed and reported here.
    for (const ir::Use& use : variable.uses()) {
      const ir::Node& view = *use.node;
      if (use.operand != 0 || !value.is_tensor() || !ops::has_trait(view, ops::kView)) continue;
      std::vector<Value> values{value};
      for (const ir::Variable* more : view.inputs().subspan(1)) {
        if (more != nullptr && more->initializer) values.emplace_back(more->initializer->tensor());
      }
      if (values.size() < view.inputs().size()) continue;
      std::vector<const Value*> operands;
      for (const Value& each : values) operands.push_back(&each);
      show(*view.output(), ops::evaluate(view, operands)[0]);
    }
  }

  void show(const std::string& name, const Value& value) {
    if (takes(name)) sink_(name, deep_copy(value));
  }

 private:
  bool takes(const std::string& name) {
    return model_.find(name) != nullptr && shown_.insert(name).second;
  }

  const ir::Graph& model_;
  const TensorSink& sink_;
  std::unordered_set<std::string> shown_;
};

}  // namespace

void seed_random_nodes(ir::Graph& graph) {
  passes::for_each_graph(graph, [](ir::Graph& each) {
    for (ir::Node& node : each.nodes()) {
      if (!node.domain.empty() || !ops::has_trait(node, ops::kRandom) ||
          node.attributes.has("seed"))
        continue;
      node.attributes.set("seed", node.is("Dropout") ? ir::Attribute::Content(1) : 1.0F);
    }
  });
}

Run::Run(ir::Model model, std::string name)
    : model_(std::move(model)),
      name_(std::move(name)),
      signature_(engine::declared_signature(*model_.graph)) {
  try {
    graph_ = engine::working_graph(model_);
    engine::require_supported(*graph_);
    ops::check_schemas(*graph_);
  } catch (const Error& error) {
    rethrow_with_context(error, name_);
  }
}

void ReferenceRun::run(const Values& inputs, const TensorSink& sink) const {
  std::vector<Value> given(signature().inputs.size() + signature().inputs_with_defaults.size());
  std::vector<std::string> fed;
  for (const auto& [input, value] : inputs) {
    const size_t index = engine::find_input(signature(), input);
    engine::check_input(engine::input_at(signature(), index), value, {}, name());
    given[index] = value;
    if (index >= signature().inputs.size()) fed.push_back(input);
  }
  engine::check_all_fed(signature(), given);
  const ir::GraphPtr graph = engine::working_graph(model(), fed);
  seed_random_nodes(*graph);
  std::vector<Value> arguments;
  for (const ir::Variable* input : graph->inputs) {
    arguments.push_back(given[engine::find_input(signature(), input->name())]);
  }
  const std::vector<Value> outputs =
      ops::interpret(*graph, arguments, {}, [&](const ir::Variable& made, const Value& value) {
        check_cancelled(cancel);
        sink(made.name(), retained(value));
      });
  std::unordered_set<const ir::Variable*> shown;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ir::Variable* output = graph->outputs()[i];
    if (output->producer() == nullptr && shown.insert(output).second)
      sink(output->name(), outputs[i]);
  }
}

EngineRun::EngineRun(const Engine& engine)
    : Run(model_in(EngineAccess::core(engine).source()),
          EngineAccess::core(engine).source().name()),
      engine_(engine) {}

void EngineRun::run(const Values& inputs, const TensorSink& sink) const {
  engine::BorrowedRunner runner = EngineAccess::borrow(engine_);
  for (const auto& [input, value] : inputs) runner->set_input(input, value);
  Translator translator(graph(), sink);
  runner->watch([&](const ir::Variable& made, const Value& value) {
    check_cancelled(cancel);
    translator.show(made, value);
  });
  for (const ValueInfo& output : engine_.outputs()) {
    translator.show(output.name, runner->output(output.name));
  }
}

double EngineRun::rounding() const {
  const Precision precision = EngineAccess::core(engine_).precision();
  // The rounding errors of reordered sums and of Winograd convolution accumulate in a deep model.
  if (precision == Precision::Fp32) return 1e-3;
  return precision == Precision::Bf16 || precision == Precision::Int8 ? 1e-1 : 2e-2;
}

}  // namespace ferrule::tools
