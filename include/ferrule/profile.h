// Profiling and benchmarking.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "ferrule/tools.h"

namespace ferrule {

/// One kernel call of a run. A step may do the work of several fused nodes.
struct Step {
  /// The node's name, which may be empty, and the name of the first tensor that it makes.
  std::string name;
  std::string tensor;
  std::string op_type;
  /// The fast kernel's name, "reference", "view", or "dynamic" for a data-dependent shape.
  std::string kernel;
  /// "cpu" or a GPU back end's name. Empty for a "dynamic" step, which is placed when it runs.
  std::string device;
  /// Types and shapes as text, such as "float32[1x3]", and the shapes alone, "?" where unknown.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> input_shapes;
  std::vector<std::string> output_shapes;
  double flops = 0;
  /// 0 unless the step was timed. That of an If or Loop leaves out the steps inside it.
  double milliseconds = 0;
  /// In a profile, the steps inside an If, Loop or Scan follow it, and are one deeper. Their times
  /// and FLOPs are the sums of all iterations.
  int depth = 0;
};

/// Runs on the inputs that are set, at least once, and gives each step's median time.
FERRULE_API std::vector<Step> profile(Context& context, size_t runs = 1,
                                      const RunOptions& options = {});

struct BenchmarkOptions {
  /// How long to time, after a warm-up of a tenth of that.
  double seconds = 3;
  /// If not 0, how many runs to time instead.
  size_t iterations = 0;
  /// Whether to time each step too, and to measure the CPU's peak.
  bool profile = false;
  /// A file for one run's steps, in the Trace Event format that Perfetto opens.
  std::string trace;
};

/// Times are in milliseconds.
struct Benchmark {
  Shapes shapes;
  /// As Report::target.
  std::string target;
  double first_run = 0;
  /// The latency of each timed run, sorted.
  std::vector<double> latencies;
  size_t workspace_bytes = 0;
  /// The peak resident memory of the whole process.
  size_t peak_resident_bytes = 0;
  /// Only in a profile.
  std::vector<Step> steps;
  /// The CPU's peak FLOP/s. 0 for a GPU, and without a profile.
  double peak_flops = 0;
};

/// Times an engine, as `ferrule bench` does.
FERRULE_API Benchmark benchmark(const Engine& engine, const BenchmarkOptions& timing = {},
                                const ToolOptions& options = {});

}  // namespace ferrule
