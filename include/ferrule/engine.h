// Building, saving, loading and running engines.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/options.h"
#include "ferrule/value.h"
#include "ferrule/value_info.h"

namespace ferrule {

/// What a model says about itself.
struct Metadata {
  std::string graph_name;
  std::string producer_name;
  std::string producer_version;
  /// The version of each operator domain; the default domain is "".
  std::map<std::string, int> opsets;
  /// The model's own keys and values, such as class names.
  std::map<std::string, std::string> properties;
  /// The model's namespace, such as "org.example", and its author's number for this version of it.
  std::string domain;
  int64_t version = 0;
  std::string description;
  std::string graph_description;
};

/// What a precision below "fp32" cost and gained, on the samples that an engine was built with.
struct Measurement {
  /// The relative L2 error against float32, for the worst output of the worst sample.
  double error = 0;
  std::optional<double> max_error;
  size_t samples = 0;
  /// How many of them had no part in calibration.
  size_t held_out_samples = 0;
  /// The fastest of several runs on the first sample, and the same in float32.
  double seconds = 0;
  double float32_seconds = 0;
  /// The share of a run's multiply-adds that is in the lower precision, from 0 to 1.
  double narrow_share = 0;
  /// Where this was measured, as in Report::target.
  std::string target;
};

/// A layer that an engine of a lower precision keeps in float32.
struct WideLayer {
  /// That of the model's node or, if it has none of its own, of the node's first output.
  std::string name;
  /// "error" for the budget's sake, "speed" if it is faster so, "range" if its numbers do not fit,
  /// "unseen" if calibration cannot see its input, "model" if it is saved so, or a later reason.
  std::string reason;
};

/// What a build made.
struct Report {
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  /// Such as "cpu avx2"; for a GPU, "cuda" or "webgpu", its name and its software's versions.
  std::string target;
  /// The one in effect: "fp32" where the device lacks the one that was asked for.
  std::string precision;
  /// The model's nodes, and those left after folding and fusing.
  size_t layers_before = 0;
  size_t layers_after = 0;
  size_t weight_bytes = 0;
  /// The peak memory of one run's intermediate tensors. Empty if an input has a free size with
  /// neither a maximum nor a usual value.
  std::optional<size_t> workspace_bytes;
  /// The input shapes that `workspace_bytes` is for: the largest allowed, else the usual.
  Shapes workspace_shapes;
  /// Whether some sizes depend on data, so that a run takes more than `workspace_bytes`.
  bool workspace_grows = false;
  double build_seconds = 0;
  /// Empty unless the engine was built with samples.
  std::optional<Measurement> measurement;
  /// In the model's order.
  std::vector<WideLayer> wide_layers;
};

/// The report as lines for people to read.
FERRULE_API std::string to_string(const Report& report);

/// A model made ready to run. It is immutable: any number of threads may use one at once, and
/// copies share everything. It stays usable after an error and, on the CPU, in the child of a fork.
class FERRULE_API Engine {
 public:
  // No moves, so that there is no such thing as an empty engine.
  Engine(const Engine& other) = default;
  Engine& operator=(const Engine& other) = default;
  ~Engine() = default;

  /// Runs the model and returns its outputs, in memory that belongs to the caller. The inputs are
  /// read in place and not kept. If any is in CUDA's memory, so are the outputs. For a run that
  /// allocates nothing, use a Context.
  Values run(const Values& inputs, const RunOptions& options = {}) const;

  /// The inputs that have no default, in the model's order.
  const std::vector<ValueInfo>& inputs() const;
  /// The inputs that the model also gives a value. They are built in as constants, so the first
  /// run that feeds a given set of them builds the model again.
  const std::vector<ValueInfo>& inputs_with_defaults() const;
  /// In the model's order. Their types and shapes are worked out, not taken from the file.
  const std::vector<ValueInfo>& outputs() const;
  const Metadata& metadata() const;
  Report report() const;
  int threads() const;
  /// As it was asked for, such as "cpu", "cuda:1" or "webgpu".
  const std::string& device() const;

  /// Writes an engine file. The path holds either its old content or all of the new, and may be
  /// the one that this engine was loaded from.
  void save(const std::string& path) const;
  /// The content of an engine file.
  std::vector<std::byte> to_bytes() const;

  /// Frees the memory that run() keeps between calls. The next run takes what it needs.
  void release_memory() const;

 private:
  friend struct EngineAccess;
  struct State;
  explicit Engine(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// One caller's inputs, outputs and working memory for an engine, which it keeps alive. One thread
/// uses it at a time. Inputs and outputs stay set from run to run, and after an error.
///
/// With a buffer set for every output, a run on shapes seen lately allocates nothing, unless a
/// size depends on data or on a KV cache; nor does setting another view as an input or output.
class FERRULE_API Context {
 public:
  explicit Context(const Engine& engine);
  Context(Context&& other) noexcept;
  Context& operator=(Context&& other) noexcept;
  ~Context();

  /// Each run reads the value in place. Throws if it does not fit the model or the build's limits.
  /// Value() unsets the input.
  void set_input(std::string_view name, Value value);
  /// Each run writes the output into `buffer`, which must have its type and shape and overlap no
  /// other input or output. In the host's memory it may be exactly an input, and a KV cache is then
  /// updated in place. Tensor() unsets it, so that each run allocates the output anew.
  void set_output(std::string_view name, Tensor buffer);

  /// Makes an input a state: each run that succeeds replaces it by `output`. A KV cache stays in
  /// the context and grows in place. Until set_input() gives it a value, a state starts as an empty
  /// cache, or as zeros.
  void keep_state(std::string_view input, std::string_view output);
  /// A copy of a state, which is Value() before it has started.
  Value state(std::string_view input) const;
  /// Forgets all but the first `length` positions. Every state must be a KV cache.
  void truncate_state(int64_t length);
  /// Lets every state start again.
  void reset_state();

  /// The shape that an output will have for the inputs now set. Empty if it depends on data or the
  /// output is not a tensor.
  std::optional<Shape> output_shape(std::string_view name);

  void run(const RunOptions& options = {});
  /// For an engine on CUDA: queues a run on a cudaStream_t, and returns without waiting for it,
  /// unless some steps run on the CPU. Every output needs a buffer. Inputs and buffers may be in
  /// the host's memory or the GPU's, and must last until the stream has done the run. An input in
  /// pageable memory is read before the call returns. The stream may be under graph capture.
  void enqueue(void* stream);
  /// Waits for the runs that were queued. A fault in their data, such as an index out of range, is
  /// thrown here, or else by a later run.
  void wait();

  /// A result of the last run, valid until the next run or set_output; copy it to keep it. Throws
  /// unless the last run succeeded and computed it. A KV cache is read with state() instead.
  const Value& output(std::string_view name) const;

  /// Unsets every input, output and state, and lets go of the last results, but keeps the working
  /// memory.
  void clear();
  /// The bytes of working memory that it holds between runs.
  size_t workspace_bytes() const;
  /// Frees the working memory, unless a captured graph uses it. The next run takes what it needs.
  void release_memory();

 private:
  friend struct EngineAccess;
  struct State;
  std::unique_ptr<State> state_;
};

/// A decoder's KV caches, by the names that exporters give them: each past input, with its present
/// output. Those of an encoder's output are left out, as they do not grow.
FERRULE_API std::map<std::string, std::string> find_caches(const Engine& engine);

/// Builds an engine from an ONNX file or a Paddle.js model (its JSON file, or the folder of its
/// model.json). Given an engine file, it loads it, or builds from the model inside it if any option
/// that is saved is set, which then replace the saved ones, or if `tune` is. Its calibration stays
/// if its precision does and there are no new samples.
FERRULE_API Engine build(const std::string& path, const BuildOptions& options = {});
/// The same from a file's content, at any alignment. The bytes are copied, unless `owner` is given
/// to keep them alive and unchanged.
FERRULE_API Engine build(std::span<const std::byte> bytes, const BuildOptions& options = {},
                         std::shared_ptr<const void> owner = {});

/// Opens an engine file. One from another machine or release is built again from the model inside
/// it, with a notice. Given a model, it builds it with default options.
/// No run depends on the file afterwards. Saving a large engine again reads its model from there,
/// and throws if the file has been written over in place.
FERRULE_API Engine load(const std::string& path, const LoadOptions& options = {});
/// The same from a file's content, which is copied or kept as by build().
FERRULE_API Engine load(std::span<const std::byte> bytes, const LoadOptions& options = {},
                        std::shared_ptr<const void> owner = {});

/// The release, such as "0.1.0".
FERRULE_API std::string version();

}  // namespace ferrule
