// Finding how a table is laid out, from its first lines.
#pragma once

#include <functional>
#include <optional>

#include "formats/csv/numbers.h"
#include "formats/csv/samples.h"

namespace ferrule::csv {

using Notice = std::function<void(const std::string&)>;

/// The columns that a model needs.
struct Wanted {
  /// When the columns may be taken in order, if the names are not found.
  enum Naming : uint8_t {
    Guessed,   ///< Always.
    Known,     ///< If the table has no header.
    Demanded,  ///< Never.
  };

  /// What a header would call them; may be empty.
  std::vector<std::string> names;
  Naming naming = Guessed;
  /// 0 for however many the table has.
  size_t count = 0;
  /// Columns of text need their names, as nothing else tells a header from a row.
  std::vector<bool> is_text;
  /// The decimal mark, or 0 to find it out.
  char decimal = 0;
  /// Empty to find it out.
  std::optional<bool> has_header;
  /// The names of the columns to copy to the predictions.
  std::vector<std::string> kept;
  /// As TextStream takes it.
  std::string encoding;
};

struct Layout {
  char separator = kNoSeparator;
  /// Where the rows start.
  Cursor start;
  /// Empty records above this line belong to a title.
  int64_t first_line = 1;
  /// Empty if there is none.
  std::vector<std::string> header;
  /// Where the wanted columns are, and the cells that a row must have.
  std::vector<size_t> columns;
  size_t cells = 0;
  /// Where the kept columns are.
  std::vector<size_t> kept;
  /// The columns that are passed over because they seem to be empty.
  std::vector<size_t> idle_columns;
  /// It knows the decimal mark, if the first lines show it.
  NumberReader numbers{0, 0};
};

/// Throws, naming the line, if the wanted columns are not there. Each guess gets a notice.
Layout find_layout(const std::vector<Sample>& samples, const Wanted& wanted, const Notice& notice);

}  // namespace ferrule::csv
