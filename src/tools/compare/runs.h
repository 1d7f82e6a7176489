// Runs that show their intermediate tensors.
#pragma once

#include <functional>
#include <string>

#include "engine/signature.h"
#include "graph/model.h"

namespace ferrule::tools {

/// Takes a value by the model's name for it. It may keep the value.
using TensorSink = std::function<void(const std::string& name, const Value& value)>;

/// Gives each random node that has no seed the same one, so that two runs can be compared.
void seed_random_nodes(ir::Graph& graph);

class Run {
 public:
  virtual ~Run() = default;

  const ir::Model& model() const { return model_; }
  const std::string& name() const { return name_; }
  const engine::Signature& signature() const { return signature_; }
  /// The model's nodes that a run needs, in their order and with its functions inlined.
  const ir::Graph& graph() const { return *graph_; }

  /// Shows the tensors that the outermost graph makes, as far as they come to exist, and each
  /// output.
  virtual void run(const Values& inputs, const TensorSink& sink) const = 0;
  /// The relative error to expect from its algorithms, beyond the rounding of the tensors' types.
  virtual double rounding() const { return 0; }

  /// As RunOptions::cancel. It is asked after each node or step.
  std::function<bool()> cancel;

 protected:
  Run(ir::Model model, std::string name);

 private:
  ir::Model model_;
  std::string name_;
  engine::Signature signature_;
  ir::GraphPtr graph_;
};

/// Each node as the model has it, on its reference kernel. Every tensor exists.
class ReferenceRun final : public Run {
 public:
  ReferenceRun(ir::Model model, std::string name) : Run(std::move(model), std::move(name)) {}
  void run(const Values& inputs, const TensorSink& sink) const override;
};

/// An engine's own steps, fused as always. The tensors inside a step do not exist.
class EngineRun final : public Run {
 public:
  explicit EngineRun(const Engine& engine);
  void run(const Values& inputs, const TensorSink& sink) const override;
  double rounding() const override;

 private:
  Engine engine_;
};

}  // namespace ferrule::tools
