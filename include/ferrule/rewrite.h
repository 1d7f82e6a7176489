// Writing a changed copy of a model file as ONNX. For a model in memory, see graph.h.
// Each function reads an ONNX file, a Paddle.js model or an engine file, and writes `output` whole
// or not at all. An ONNX file may be replaced in place.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/inspect.h"

namespace ferrule {

/// What was written.
struct Rewritten {
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  size_t nodes_before = 0;
  size_t nodes_after = 0;
  uint64_t bytes_before = 0;
  uint64_t bytes_after = 0;

  /// Only from simplify() and pad(): the shapes of each sample on which both models were run, and
  /// the largest relative error. There is no error if the original could not be run.
  std::optional<std::vector<Shapes>> checked_shapes;
  std::optional<double> error;

  /// Only from pad(): the new number of tokens for each old one that was not a multiple.
  std::map<int64_t, int64_t> tokens;
  std::optional<size_t> attention_layers;

  /// Only from export_qdq().
  std::optional<std::vector<Int8Layer>> int8_layers;
  std::optional<Measurement> measurement;
  std::vector<WideLayer> wide_layers;
};

/// As lines for people to read.
FERRULE_API std::string to_string(const Rewritten& rewritten);

/// The rewritten model gives other results than the original, so nothing was written.
class FERRULE_API MismatchError : public Error {
 public:
  explicit MismatchError(const std::string& message) : Error(Kind::Unsupported, message) {}
};

/// What to fix before rewriting, so that more can be folded.
struct FixOptions {
  Shapes shapes;
  /// Whether the inputs that have a default become constants.
  bool defaults = false;
};

FERRULE_API Rewritten convert(const std::string& model, const std::string& output,
                              const ToolOptions& options = {});

/// As Graph::simplify, checked on the options' inputs.
FERRULE_API Rewritten simplify(const std::string& model, const std::string& output,
                               const FixOptions& fix = {}, const ToolOptions& options = {});

/// As Graph::extract. An entry may be several names with commas between.
FERRULE_API Rewritten extract(const std::string& model, const std::string& output,
                              const std::vector<std::string>& inputs,
                              const std::vector<std::string>& outputs,
                              const ToolOptions& options = {});

/// Simplifies a transformer, pads its tokens to a multiple, and checks that its results stay.
FERRULE_API Rewritten pad(const std::string& model, const std::string& output,
                          int64_t multiple = 16, const FixOptions& fix = {},
                          const ToolOptions& options = {});

/// Writes the model in QDQ form, quantized as an int8 build with these options would be. An int8
/// engine file keeps its own calibration, unless there are new samples.
FERRULE_API Rewritten export_qdq(const std::string& model, const std::string& output,
                                 BuildOptions options = {}, const SampleFiles& samples = {});

}  // namespace ferrule
