// Finding a table's separator, header and columns from its first lines.
#pragma once

#include <functional>
#include <optional>

#include "formats/csv/numbers.h"
#include "formats/csv/samples.h"

namespace ferrule::csv {

using Notice = std::function<void(const std::string&)>;

/// The columns that a model needs, and what the user says about the file.
struct Request {
  /// When the header must have the names. Otherwise the columns may be taken in order.
  enum Matching : uint8_t { Optional, IfHeader, Required };

  /// The columns' names, in the model's order; may be empty.
  std::vector<std::string> names;
  Matching matching = Optional;
  /// 0 for as many columns as the table has.
  size_t count = 0;
  /// For each column. Text columns need their names, as nothing else tells a header from a row.
  std::vector<bool> is_text;
  /// The decimal mark, or 0 to detect it.
  char decimal = 0;
  /// Empty to detect it.
  std::optional<bool> has_header;
  /// The names of the columns to copy to the predictions.
  std::vector<std::string> kept;
  /// As for TextStream.
  std::string encoding;
  /// 0 to detect it.
  char separator = 0;
  int64_t skip_lines = 0;
};

struct Layout {
  char separator = kNoSeparator;
  /// Where the rows start.
  Cursor start;
  /// Empty records above this line belong to a title.
  int64_t first_line = 1;
  /// Empty if there is none.
  std::vector<std::string> header;
  /// The positions of the requested columns.
  std::vector<size_t> columns;
  /// The number of cells that a row must have.
  size_t cells = 0;
  /// The positions of the kept columns.
  std::vector<size_t> kept;
  /// Columns that are ignored because they are empty in the sample, and must stay empty.
  std::vector<size_t> empty_columns;
  /// Knows the decimal mark, if the sample shows it.
  NumberReader numbers{0, 0};
};

/// Throws, naming the line, if the requested columns are missing or the layout is ambiguous.
Layout find_layout(const std::vector<Sample>& samples, const Request& request,
                   const Notice& notice);

}  // namespace ferrule::csv
