// What the tools share: their options, input files, and the checks that protect files.
// Their errors name the flags of the command that does the same job.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/engine.h"
#include "ferrule/vision.h"

namespace ferrule {

/// A tool that runs a model uses seeded random values for the inputs that are not given.
struct ToolOptions {
  Values inputs;
  /// More inputs, each as "[NAME=]FILE", from .npy, .npz or .pb files.
  std::vector<std::string> input_files;
  /// The shapes of the random inputs.
  Shapes shapes;
  /// For a tool that compares: the error to allow, as a fraction of a tensor's largest value. By
  /// default, the rounding error that is usual for its type.
  std::optional<double> tolerance;
  /// As in LoadOptions, for a tool that opens the model itself.
  int threads = 0;
  std::string device;
  /// `progress` gets an empty stage when a build has ended.
  Callbacks callbacks;
  /// As RunOptions::cancel.
  std::function<bool()> cancel;
};

/// Such as "image:1x3x224x224,mask:1x128", as --shapes takes them.
FERRULE_API std::string to_string(const Shapes& shapes);

// Inputs.

struct InputFile {
  /// Empty if the argument names no input.
  std::string input;
  std::string path;
};

/// Splits "[NAME=]FILE". Names and paths may both hold "=", so the model's input names decide.
FERRULE_API InputFile parse_input_file(const Engine& engine, const std::string& argument);
/// Reads inputs, each given as "[NAME=]FILE", from .npy, .npz or .pb files.
FERRULE_API Values read_inputs(const Engine& engine, const std::vector<std::string>& files);
/// Whether a file is a picture, by its content or its name.
FERRULE_API bool is_picture(const std::string& path);
/// As read_inputs(), for pictures. The results are in host memory.
FERRULE_API Values read_picture_inputs(const Engine& engine, const std::vector<std::string>& files,
                                       const Preprocessing& preprocessing);
/// The options' inputs and input files, and random values for the other inputs.
FERRULE_API Values make_inputs(const Engine& engine, const ToolOptions& options = {});
/// Runs on make_inputs(). If random inputs make the run fail, the error gives their shapes.
FERRULE_API Values run_with_random_inputs(const Engine& engine, const ToolOptions& options = {});

/// The path or URL of a video source that is given as "[NAME=]ADDRESS".
FERRULE_API std::string source_address(const std::string& source);

/// Calibration samples in files.
struct SampleFiles {
  /// .npz or .npy files, pictures, or folders of them.
  std::vector<std::string> paths;
  /// For the pictures.
  Preprocessing preprocessing;
};

/// The files that `paths` stand for. A folder's samples are in the order of their names.
FERRULE_API std::vector<std::string> list_samples(const std::vector<std::string>& paths);

// Outputs.

/// Builds an engine, calibrated on `samples` if there are any, and saves it.
FERRULE_API Engine build_to_file(const std::string& model, const std::string& output,
                                 const BuildOptions& options = {}, const SampleFiles& samples = {});

/// Writes a run's outputs into a folder, tensors as .npy and the rest as .pb. Returns their paths.
FERRULE_API std::map<std::string, std::string> save_outputs(const Engine& engine,
                                                            const Values& outputs,
                                                            const std::string& folder);

struct RankedClass {
  int64_t class_id = 0;
  std::string label;
  double score = 0;
  /// The score itself if all scores are from 0 to 1, and else its softmax.
  double probability = 0;
};

/// The top `count` classes of an output that is one row of scores; none for any other output.
/// Without `labels`, those in the model's metadata are used.
FERRULE_API std::vector<RankedClass> top_classes(const Engine& engine, const Value& output,
                                                 int count, std::vector<std::string> labels = {});

// Protecting files. Every tool makes these checks itself before it writes.

/// The paths that were given cannot be used together, as when a result would replace its source.
class FERRULE_API PathError : public Error {
 public:
  explicit PathError(const std::string& message) : Error(Kind::InvalidArgument, message) {}
};

struct FilesRead {
  /// Their external weights count too.
  std::vector<std::string> models;
  /// Each as "[NAME=]FILE".
  std::vector<std::string> inputs;
  std::vector<std::string> samples;
  std::string labels;
  /// Whether the output is a new version of the model, in the same format, and so may replace it.
  bool may_replace_model = false;
};

enum class OutputType : uint8_t { Text, Onnx, Engine, Arrays, Protobuf, Annotation };

/// Throws a PathError if `output` is one of the files that are read.
FERRULE_API void refuse_to_overwrite(const std::string& output, const FilesRead& read);
/// Throws a PathError if the file at `output` holds neither text nor an earlier result of this
/// type, so that a flag which takes the first name of a wildcard destroys nothing. An annotation
/// replaces only a file that Ferrule drew. `read` makes the message more specific.
FERRULE_API void refuse_other_type(const std::string& output, OutputType type,
                                   const FilesRead& read = {});

}  // namespace ferrule
