// The parsed command line, and parsers for its values.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/names.h"
#include "ferrule/options.h"
#include "ferrule/stream.h"

namespace ferrule::cli {

/// An error in the command line itself, whatever its files contain. The exit status is 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A comparison found a difference. The exit status is 3.
class FoundDifference : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The arguments of all commands. Each command reads only its own.
struct Arguments {
  std::string model;
  bool json = false;
  int threads = 0;

  // build and convert
  std::string output;
  BuildOptions build;
  std::vector<std::string> calibration;

  // inspect
  std::string html;

  // inspect, run and bench
  /// If empty, the device that the engine was built for.
  std::string device;
  /// The shapes of random inputs. They put no limit on the engine.
  Shapes shapes;
  std::vector<std::string> inputs;
  bool random = false;
  std::string output_dir;
  // For a table.
  std::string columns;
  std::string decimal;
  std::optional<bool> has_header;
  /// Lists of the columns to copy to the predictions.
  std::vector<std::string> keep;
  char separator = 0;
  int64_t skip_lines = 0;

  // bench
  double duration_seconds = 3;
  /// If 0, `duration_seconds` decides the number of runs.
  int64_t iterations = 0;
  bool profile = false;
  std::string trace;

  // simplify, pad and compare
  Shapes fixed_shapes;
  bool fixes_defaults = false;
  std::optional<double> tolerance;
  int64_t multiple = 16;
  std::string other;
  bool only_outputs = false;
  bool all = false;

  // extract
  std::vector<std::string> first_tensors;
  std::vector<std::string> last_tensors;

  // run and detect
  /// The text encoding of a table, a labels file or a pipeline file. Empty for UTF-8.
  std::string encoding;
  std::string preset;
  /// The preprocessing and postprocessing options, keyed by flag name.
  std::map<std::string, std::string> settings;
  std::optional<int> top;
  std::vector<std::string> sources;
  stream::DetectOptions detect;
};

/// Adds shapes such as "image:1x3x224x224,mask:1x128". A name may hold colons and commas, and may
/// be in single quotes. `flag` is for messages.
void parse_shapes(std::string_view text, std::string_view flag, Shapes& shapes);

/// As parse_bytes, but throws a UsageError that names the flag.
size_t parse_byte_size(std::string_view text, std::string_view flag);

}  // namespace ferrule::cli
