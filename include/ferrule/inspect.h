// Describing a model or an engine, and finding where two runs diverge.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/profile.h"

namespace ferrule {

struct Int8Layer {
  std::string name;
  /// The quantization parameters of its input. There is no scale for dynamic quantization.
  std::optional<double> scale;
  int64_t zero_point = 0;
  /// Whether its input has smoothing scales, and whether one of them is 32 or more.
  bool is_smoothed = false;
  bool has_outliers = false;
};

/// In the model's order. Empty unless the engine's precision is int8.
FERRULE_API std::vector<Int8Layer> int8_layers(const Engine& engine);
/// A summary, as lines of a report.
FERRULE_API std::string to_string(const std::vector<Int8Layer>& layers);

struct Inspection {
  Metadata metadata;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> inputs_with_defaults;
  std::vector<ValueInfo> outputs;
  /// The model's nodes, those of subgraphs included.
  size_t layers = 0;
  size_t weight_bytes = 0;

  /// The FLOPs of one run on inputs of `shapes`. Without a count, `obstacle` says why.
  Shapes shapes;
  std::optional<double> flops;
  /// Whether some work depends on data, and is not counted.
  bool flops_are_partial = false;
  std::string obstacle;

  /// Only for a model: the number of nodes of each operator.
  std::map<std::string, size_t> operators;
  std::map<std::string, size_t> unsupported_operators;

  /// Only for an engine file.
  std::optional<Report> report;
  std::vector<Int8Layer> int8_layers;
  /// For an engine file, and for a model if the device is a GPU.
  std::vector<Step> steps;
};

/// Describes a model, even one that cannot be built, or an engine file.
FERRULE_API Inspection inspect(const std::string& model, const ToolOptions& options = {});

/// Writes one self-contained HTML page of the graph, its shapes, fusions and steps. With
/// `with_profile`, the model is run and each step is timed.
FERRULE_API void write_page(const std::string& model, const std::string& output,
                            bool with_profile = false, const ToolOptions& options = {});

struct DumpSize {
  size_t tensors = 0;
  size_t bytes = 0;
};

/// Writes every tensor of a run as .npy, and an index.json. A model runs node by node on the
/// reference kernels, unless a device is given; an engine file runs its own steps.
FERRULE_API DumpSize dump(const std::string& model, const std::string& folder,
                          const ToolOptions& options = {});

struct ComparedNode {
  std::string name;
  /// Empty where there is no node.
  std::string op_type;
  /// As errors name it, such as: node "conv2" (Conv).
  std::string description;
};

struct ComparedTensor {
  std::string name;
  std::string type;
  ComparedNode producer;
  bool is_output = false;
  double absolute_error = 0;
  /// As a fraction of the largest expected magnitude.
  double relative_error = 0;
  /// What differs, if it is not a number: shapes, texts or NaNs. The errors are then infinite.
  std::string reason;
  bool diverges = false;
};

struct Comparison {
  /// In the order of the nodes.
  std::vector<ComparedTensor> tensors;
  /// The outputs that only one side has.
  std::vector<std::string> unmatched_outputs;
  /// The index of the first tensor that diverges. The other fields are empty if none does.
  std::optional<size_t> first;
  /// Words that follow "it differs", such as " by 0.02 (0.0013 of its largest value)".
  std::string difference;
  /// The second model's nodes between that tensor and the nearest tensors that agree.
  std::vector<ComparedNode> suspects;
  /// Sentences on how the two models differ in those nodes.
  std::vector<std::string> clues;
  /// Why CompareOptions::output could not be written.
  std::optional<Error> save_error;
};

struct CompareOptions {
  /// For models in which one name may mean different tensors.
  bool outputs_only = false;
  /// An ONNX file for the suspects, if a tensor diverges. Their inputs and the expected result go
  /// beside it, in an .npz file.
  std::string output;
};

/// Compares two models or engine files, or one of those with a dump or an .npz file. If `other` is
/// empty, it compares the model on the reference kernels with its engine.
FERRULE_API Comparison compare(const std::string& model, const std::string& other = {},
                               const CompareOptions& comparing = {},
                               const ToolOptions& options = {});

}  // namespace ferrule
