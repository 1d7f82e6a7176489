#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/shape.h"
#include "ferrule/value.h"

namespace ferrule {

/// Shapes by the name of an input or output.
using Shapes = std::map<std::string, Shape>;
/// Inputs or outputs by name.
using Values = std::map<std::string, Value>;

/// Where build() and load() send news. They are called on the calling thread and are not kept
/// after the call; what they throw ends it.
struct Callbacks {
  /// One line about something unexpected that is not an error. If unset, it goes to standard error.
  std::function<void(const std::string& text)> notice;
  /// The phase of a build, such as "packing weights", and how much of it is done. `total` is 0
  /// where it is not known.
  std::function<void(const std::string& stage, size_t done, size_t total)> progress;
};

class ThreadPool;

/// Threads for several engines to share, in place of a pool for each. `threads` counts the
/// caller's, and 0 is one for each core the process may use. One run has the pool at a time; a run
/// that finds it busy uses only its caller's thread, and gives the same result.
FERRULE_API std::shared_ptr<ThreadPool> make_thread_pool(int threads = 0);

/// With nothing set, any shapes that the model allows will run. All but `threads`, `tune`,
/// `calibrate`, `callbacks`, `memory_map` and `thread_pool` are saved with the engine.
struct BuildOptions {
  /// The threads of one run, counting the caller's. 0 is one for each core the process may use.
  int threads = 0;
  /// "fp32" rounds nothing. "fp16" and "bf16", on the CPU "int8", and on a GPU "tf32" round the
  /// operands of MatMuls and convolutions. Empty is "fp32", but an engine file keeps its own
  /// options, and on a GPU the layers that a model has in float16 or bfloat16 run in that.
  std::string precision;
  /// "cpu", "cuda" or "webgpu". "cuda:N" and "webgpu:N" choose among several GPUs. Empty is "cpu"
  /// for a model.
  std::string device;

  /// The one shape that each of these inputs may have.
  Shapes shapes;
  /// Limits on each axis; an input may have either or both.
  Shapes min_shapes;
  /// The usual shapes: a hint, and what the report describes where there is no maximum.
  Shapes opt_shapes;
  Shapes max_shapes;
  /// A limit on axis 0 of each input where the model leaves that free.
  std::optional<int64_t> max_batch;
  /// The most bytes that one run may take for intermediate tensors. A build whose largest shapes
  /// need more is refused, and so is such a run.
  std::optional<size_t> workspace;
  /// About how many seconds to spend on timing algorithms, on the usual or else the largest shapes,
  /// in place of estimating them. The choices last for as long as the engine's cache fits.
  double tune = 0;

  /// Typical inputs, in the host's memory, on which a precision below "fp32" is calibrated and
  /// measured. An entry may be a batch of samples along axis 0. They are not kept after the build.
  std::vector<Values> calibrate;
  /// The relative L2 error against float32 to allow, for the worst output of the worst sample. The
  /// layers that would break it, or that are faster in float32, stay in that. Needs `calibrate`.
  std::optional<double> max_error;

  Callbacks callbacks;

  /// Maps the model's files in place of reading them, so that processes share the pages. They must
  /// then not be written over while the engine lasts: replace them by a rename.
  bool memory_map = false;
  /// From make_thread_pool(), in place of `threads`. The engine keeps it alive.
  std::shared_ptr<ThreadPool> thread_pool;
};

/// These mean what they do in BuildOptions.
struct LoadOptions {
  int threads = 0;
  /// Empty for the device that the engine was built for.
  std::string device;
  Callbacks callbacks;
  bool memory_map = false;
  std::shared_ptr<ThreadPool> thread_pool;
};

struct RunOptions {
  /// Is asked on the calling thread before each step, inside a loop too, so it should be quick. If
  /// it says yes, the run throws a Cancelled error. Steps already queued on a GPU still finish.
  std::function<bool()> cancel;
  /// If set, the run computes only these outputs, and a context's states. Inputs that they do not
  /// need may be left out.
  std::optional<std::vector<std::string>> outputs;
};

/// Caps the memory that models, tensors, packed weights and workspaces take in this process. What
/// would pass it throws a Limit error, and engines stay usable. With no value the cap is the usual
/// one: FERRULE_MEMORY_LIMIT if that is set, else all that the machine and its cgroups allow.
FERRULE_API void set_memory_limit(std::optional<size_t> bytes);

}  // namespace ferrule
