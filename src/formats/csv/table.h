// Reading a CSV file row by row.
#pragma once

#include "ferrule/error.h"
#include "formats/csv/layout.h"
#include "formats/csv/text_stream.h"

namespace ferrule::csv {

/// The separator, the header and the decimal mark are detected from the first thousand lines.
/// Errors do not name the file.
class Table {
 public:
  Table(const std::string& path, const Request& request, Notice notice);

  /// The number of requested columns.
  size_t width() const { return layout_.columns.size(); }

  /// Moves to the next row that is not empty. False at the end.
  bool next();
  int64_t line() const { return record_.line; }
  /// The number of empty rows between this row and the one before.
  int64_t empty_rows_before() const { return empty_rows_before_; }

  /// The kept columns' names in the header, and their cells in the row.
  std::vector<std::string> kept_names() const { return kept_of(layout_.header); }
  std::vector<std::string> kept_cells() const { return kept_of(record_.cells); }

  // The row's cell in a requested column. Errors name the line and the column.
  double real(size_t column);
  int64_t integer(size_t column);
  const std::string& text(size_t column) const { return record_.cells[layout_.columns[column]]; }
  std::string describe(size_t column) const;

 private:
  // These return false at the end.
  bool read_any_record();
  bool read_row();
  std::vector<std::string> kept_of(const std::vector<std::string>& cells) const;
  [[noreturn]] void fail_in_cell(const Error& error, size_t column) const;
  template <class Read>
  auto read_cell(size_t column, const Read& read);

  Notice notice_;
  TextStream stream_;
  std::string text_;
  bool is_whole_ = false;
  Layout layout_;
  RecordReader reader_{kNoSeparator};
  Cursor cursor_;
  Record record_;
  int64_t rows_read_ = 0;
  int64_t empty_rows_before_ = 0;
  bool has_told_of_gap_ = false;
};

}  // namespace ferrule::csv
