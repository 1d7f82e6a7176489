// Tables as people save them, read row by row.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "formats/csv/numbers.h"
#include "formats/csv/records.h"
#include "formats/csv/text_stream.h"

namespace ferrule::csv {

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
};

/// The separator, the header and the decimal mark are found from the first thousand lines. Errors
/// do not name the file.
class Table {
 public:
  using Notice = std::function<void(const std::string&)>;

  Table(const std::string& path, const Wanted& wanted, Notice notice);

  /// Of the wanted columns.
  size_t width() const { return columns_.size(); }

  /// Moves to the next row that is not empty. False at the end.
  bool next();
  int64_t line() const { return record_.line; }

  // The row's cell in a wanted column. Errors name the line and the column.
  double real(size_t column);
  int64_t integer(size_t column);
  std::string text(size_t column);
  std::string describe(size_t column) const;

 private:
  /// The start of the text, cut up by one separator, without its empty rows.
  struct Sample {
    char separator;
    std::vector<Record> records;
    /// Where each of them starts, and then where the last ends.
    std::vector<Cursor> starts;
    /// The commonest number of cells.
    size_t width = 0;
  };

  std::vector<Sample> samples();
  /// These return the first row of data.
  std::optional<size_t> match_names(const Sample& sample, const Wanted& wanted);
  size_t take_in_order(const Sample& sample, const Wanted& wanted);
  void drop_idle_columns(std::span<const Record> rows, size_t count);
  template <class Read>
  auto read_cell(size_t column, const Read& read);

  Notice notice_;
  TextStream stream_;
  std::string text_;
  bool is_whole_ = false;
  Cursor cursor_;
  char separator_ = kNoSeparator;
  /// Empty if there is none.
  std::vector<std::string> header_;
  /// Where the wanted columns are, and the cells that a row must have.
  std::vector<size_t> columns_;
  size_t cells_ = 0;
  /// The columns that are passed over because they seem to be empty.
  std::vector<size_t> idle_columns_;
  NumberReader numbers_{0, 0};
  Record record_;
  bool has_told_of_total_ = false;
};

}  // namespace ferrule::csv
