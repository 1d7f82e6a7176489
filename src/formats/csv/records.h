// Cutting text into rows and cells.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::csv {

/// A separator for a table of one column. A space, as a separator, stands for any run of them.
constexpr char kNoSeparator = '\0';

struct Record {
  /// Where it starts, counted from 1.
  int64_t line = 0;
  /// Without their quotes, or the spaces outside those.
  std::vector<std::string> cells;
  /// Why it cannot be trusted; empty if it can.
  std::string_view fault;
  bool starts_with_quote = false;

  /// The cells that are not empty.
  size_t filled() const;
};

/// A place in a text.
struct Cursor {
  size_t at = 0;
  int64_t line = 1;
};

/// Reads the record at the cursor and moves past it. False, with the cursor as it was, if there is
/// none, or if it may go on beyond a text that is not whole.
bool read_record(std::string_view text, bool is_whole, char separator, Cursor& cursor,
                 Record& record);

/// Without spaces of any kind at either end.
std::string_view trimmed(std::string_view text);

/// Text as a cell between commas, which a spreadsheet will not take for a formula.
std::string as_cell(std::string_view text);
/// The same for a copy of a table's own cell. An id such as -x9 or @ann must still match its
/// original, so only text that starts with = or could call a function or a program is changed.
std::string as_copied_cell(std::string_view text);

}  // namespace ferrule::csv
