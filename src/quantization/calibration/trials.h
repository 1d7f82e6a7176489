// Lowers a graph under different decisions, and compares each result with fp32 on the samples.
#pragma once

#include <cmath>
#include <vector>

#include "quantization/calibration/calibrate.h"
#include "runtime/executor.h"

namespace ferrule::quantization {

using SampleNumbers = std::vector<size_t>;

class Trials {
 public:
  using ProgramPtr = std::shared_ptr<const runtime::Program>;

  /// Runs every sample in float32. The task must outlive this.
  explicit Trials(const CalibrationTask& task);

  const CalibrationTask& task() const { return task_; }
  /// One for each decision, in the same order.
  const std::vector<Layer>& layers() const { return layers_; }
  size_t sample_count() const { return arguments_.size(); }
  /// A value for each of the graph's inputs.
  const std::vector<Value>& arguments(size_t sample) const { return arguments_[sample]; }

  const runtime::Program& float_program() const { return *float_program_; }
  ProgramPtr lower(const Decisions& decisions) const;
  /// A float32 program whose outputs are these variables of the task's graph.
  ProgramPtr lower_showing(const std::vector<ir::Variable*>& variables) const;

  /// The worst error over these samples. It stops at the first that is above `enough`.
  double error(const runtime::Program& program, const SampleNumbers& samples,
               double enough = HUGE_VAL) const;

 private:
  ProgramPtr finish(const ir::GraphPtr& graph,
                    const std::shared_ptr<const runtime::Backend>& backend) const;

  const CalibrationTask& task_;
  std::vector<Layer> layers_;
  std::vector<std::vector<Value>> arguments_;
  ProgramPtr float_program_;
  std::vector<std::vector<Value>> expected_;
};

}  // namespace ferrule::quantization
