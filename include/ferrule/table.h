// Scoring a CSV file: one line of predictions for each of its rows.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/engine.h"

namespace ferrule {

/// The options have the names of the flags of `ferrule run`, and errors name those flags.
struct TableOptions {
  /// The columns to feed, in the model's order. If empty, the model's own names are used.
  std::vector<std::string> columns;
  /// The columns to copy to the front of the predictions, such as ids.
  std::vector<std::string> keep;
  /// Whether the table has a header. If unset, it is detected.
  std::optional<bool> header;
  /// '.' or ',', or 0 to detect it.
  char decimal = 0;
  /// An ASCII character, or 0 to detect it. A space stands for any run of spaces.
  char separator = 0;
  /// The number of lines to ignore at the top of the file.
  int64_t skip_lines = 0;
  /// A name that iconv knows, or empty for UTF-8. A byte-order mark overrides it.
  std::string encoding;
  /// The one input that the table feeds. If empty, it feeds every required input not in `inputs`.
  std::string input;
  /// Inputs that are the same for every row.
  Values inputs;
  /// As Callbacks::notice.
  std::function<void(const std::string& text)> notice;
  /// As RunOptions::cancel.
  std::function<bool()> cancel;
};

/// The column names in a JSON list or in a line of CSV, as --columns takes them.
FERRULE_API std::vector<std::string> parse_column_names(const std::string& list);

/// Takes the next whole lines of CSV, in UTF-8. What it throws ends the scoring.
using TableSink = std::function<void(std::string_view lines)>;

/// Runs the model on the table at `path`, or on standard input if that is "-", a batch at a time.
/// The sink gets a header and then a line for each row. After an error it may have had some rows.
FERRULE_API void score_table(const Engine& engine, const std::string& path,
                             const TableOptions& options, const TableSink& sink);

/// The same, into a file. `output` holds either its old content or all of the predictions.
FERRULE_API void score_table_to_file(const Engine& engine, const std::string& path,
                                     const std::string& output, const TableOptions& options = {});

}  // namespace ferrule
