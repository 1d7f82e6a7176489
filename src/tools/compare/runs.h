// Runs that report their intermediate tensors.
#pragma once

#include <functional>
#include <string>

#include "engine/signature.h"
#include "graph/model.h"

namespace ferrule::tools {

/// Receives a value under its name in the model. It may keep the value.
using TensorSink = std::function<void(const std::string& name, const Value& value)>;

/// Gives a fixed seed to each random node that has none, so that two runs can be compared.
void seed_random_nodes(ir::Graph& graph);

class Run {
 public:
  virtual ~Run() = default;

  const ir::Model& model() const { return model_; }
  const std::string& name() const { return name_; }
  const engine::Signature& signature() const { return signature_; }
  /// The model's nodes that a run needs, in their order and with its functions inlined.
  const ir::Graph& graph() const { return *graph_; }

  /// Passes each output to `sink`, and each tensor of the main graph that the run materializes.
  virtual void run(const Values& inputs, const TensorSink& sink) const = 0;
  /// The relative error to expect from its algorithms, beyond the rounding of the tensors' types.
  virtual double rounding() const { return 0; }

  /// As RunOptions::cancel. It is polled after each node or step.
  std::function<bool()> cancel;

 protected:
  Run(ir::Model model, std::string name);

 private:
  ir::Model model_;
  std::string name_;
  engine::Signature signature_;
  ir::GraphPtr graph_;
};

/// Runs each node of the model unfused, on its reference kernel. Every tensor is reported.
class ReferenceRun final : public Run {
 public:
  ReferenceRun(ir::Model model, std::string name) : Run(std::move(model), std::move(name)) {}
  void run(const Values& inputs, const TensorSink& sink) const override;
};

/// Runs an engine's fused steps. Tensors inside a step are not materialized, and so not reported.
class EngineRun final : public Run {
 public:
  explicit EngineRun(const Engine& engine);
  void run(const Values& inputs, const TensorSink& sink) const override;
  double rounding() const override;

 private:
  Engine engine_;
};

}  // namespace ferrule::tools
