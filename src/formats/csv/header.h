// Telling a table's header from the title above it and the rows below.
#pragma once

#include <optional>

#include "formats/csv/samples.h"

namespace ferrule::csv {

/// Where a table starts in a sample.
struct Top {
  /// The header's record, or else the first row's. Those before it are a title.
  size_t row = 0;
  bool is_header = false;
  /// Why it may be the other, as a notice says it after the line's number; empty if it is plain.
  std::string_view doubt;

  size_t first_row() const { return row + (is_header ? 1 : 0); }
};

/// The record with a cell for each column: without the # that NumPy puts before a header, and with
/// an empty cell for the row names that R leaves without one.
Record as_header(const Sample& sample, size_t row);

/// The first record that has all the names.
std::optional<size_t> find_header(const Sample& sample, const std::vector<std::string>& names);

/// For a table of `count` columns of numbers, or of any number if that is 0.
Top find_top(const Sample& sample, size_t count, std::optional<bool> has_header);

/// Throws if the header that `find_top` chose may as well be a row of words.
void check_header(const Sample& sample, size_t row, bool is_promised);

}  // namespace ferrule::csv
