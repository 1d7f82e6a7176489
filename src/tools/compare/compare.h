// Finding where two runs diverge.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/compare/difference.h"
#include "tools/compare/dump.h"

namespace ferrule::tools {

struct CompareOptions {
  /// As a fraction of each tensor's largest value. If empty, the usual rounding error is allowed.
  std::optional<double> tolerance;
  /// For models in which one name may mean different tensors.
  bool only_outputs = false;
};

/// Compares a run's tensors with the expected ones, matched by name. The runs must outlive it.
class Comparison {
 public:
  struct Row {
    /// In the graph of the run under test.
    const ir::Variable* tensor;
    std::string type;
    Difference difference;
    bool diverges;
  };

  Comparison(const Run& expected, const Run& actual, const Values& inputs,
             const CompareOptions& options);
  Comparison(const Dump& expected, const Run& actual, const Values& inputs,
             const CompareOptions& options);

  /// In the order of the nodes.
  const std::vector<Row>& rows() const { return rows_; }
  /// The outputs of either side that the other side has no tensor for.
  const std::vector<std::string>& unmatched() const { return unmatched_; }
  /// Null if no tensor diverges.
  const Row* first_to_diverge() const;

  // The following require first_to_diverge() to be non-null.

  /// The nodes between the first tensor to diverge and the nearest tensors that agree, in order.
  std::vector<const ir::Node*> suspects() const;
  /// Describes how the two models differ in the suspects: in operators, attributes or weights.
  std::vector<std::string> clues() const;
  /// Writes the suspects as a model, and their inputs and expected result to `tensors_path`.
  void save_suspects(const std::string& model_path, const std::string& tensors_path) const;

 private:
  void compare(const CompareOptions& options, double rounding);
  /// The suspects, and the tensors that they start from.
  std::pair<std::vector<const ir::Node*>, std::vector<std::string>> frontier() const;

  const Run* expected_run_ = nullptr;
  const Run& actual_;
  Values inputs_;
  std::function<Value(const std::string&)> expected_;
  std::vector<Row> rows_;
  std::vector<std::string> unmatched_;
};

}  // namespace ferrule::tools
