// What the command line says, and the syntax of its values.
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

/// A command line that is wrong whatever the files hold.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Two things that should agree do not.
class FoundDifference : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The arguments of every command; each reads those that it has.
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
  /// Empty for the one that an engine was built for.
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
  /// 0 to go by the duration.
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
  /// Of a table, of labels and of a pipeline file; empty for UTF-8.
  std::string encoding;
  std::string preset;
  /// The parts of a recipe, by the names of their flags.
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
