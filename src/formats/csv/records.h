// Splitting text into records and cells with libcsv, and quoting cells for output.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct csv_parser;  // NOLINT(readability-identifier-naming): libcsv names it.

namespace ferrule::csv {

/// The separator of a table of one column.
constexpr char kNoSeparator = '\0';

struct Record {
  /// The line that the record starts on, counted from 1.
  int64_t line = 0;
  /// At least one. Quotes, and spaces outside quotes, are removed.
  std::vector<std::string> cells;
  /// What is wrong with the record's quotes; empty if nothing is.
  std::string_view fault;
  bool starts_with_quote = false;

  /// The number of cells that are not empty.
  size_t filled() const;
};

/// A position in a text.
struct Cursor {
  size_t at = 0;
  int64_t line = 1;
};

class RecordReader {
 public:
  /// A space as the separator stands for any run of spaces.
  explicit RecordReader(char separator);

  /// Reads the record at the cursor, reusing the memory of `record`, and moves past it. Returns
  /// false and leaves the cursor alone at the end of the text, or if the text is not the whole file
  /// and the record may continue.
  bool read(std::string_view text, bool is_whole, Cursor& cursor, Record& record);

 private:
  char separator_;
  std::unique_ptr<csv_parser, void (*)(csv_parser*)> parser_;
};

/// Moves the cursor to the start of the next line, whatever quotes the current line holds.
void skip_line(std::string_view text, Cursor& cursor);

/// The cells of one line of comma-separated names.
std::vector<std::string> split_names(std::string_view list);

/// Removes spaces, including no-break and zero-width ones, from both ends.
std::string_view trimmed(std::string_view text);

/// Quotes text for a comma-separated file, and escapes what a spreadsheet would run as a formula.
std::string as_cell(std::string_view text);
/// The same for a cell copied from the input. An id such as -x9 or @ann must still match its
/// original, so only text that starts with = or could call a function or a program is escaped.
std::string as_copied_cell(std::string_view text);

}  // namespace ferrule::csv
