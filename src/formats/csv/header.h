// Telling a table's header from the title above it and the rows below, as docs/tables.md says.
#pragma once

#include <optional>

#include "formats/csv/samples.h"

namespace ferrule::csv {

/// The record of a sample where the table starts. The records before it are a title.
struct Top {
  enum Kind : uint8_t {
    Row,
    Header,
    ColumnNumbers,  ///< A header of 0,1,2, as pandas writes for columns that have no names.
    Ambiguous,      ///< Numbers that may be a row or a header.
  };

  size_t row = 0;
  Kind kind = Row;

  bool is_header() const { return kind == Header || kind == ColumnNumbers; }
  size_t first_row() const { return row + (is_header() ? 1 : 0); }
};

/// Whether the cell is a word that starts like a name, unlike a bad number such as <5 or #DIV/0!.
bool is_name(std::string_view cell);

/// Whether the record has a name and no number.
bool is_all_names(const Record& record);

/// The record with one cell for each column: without the # that NumPy puts before a header, and
/// with an empty cell for the column of row names that R leaves out.
Record as_header(const Sample& sample, size_t row);

/// The first record that has all the names, unless a line of numbers comes before it.
std::optional<size_t> find_header(const Sample& sample, const std::vector<std::string>& names);

/// Where a table of numbers starts, if its columns are not matched by name.
Top find_top(const Sample& sample, std::optional<bool> has_header);

}  // namespace ferrule::csv
