// The start of a table, cut up in each way that it may be meant.
#pragma once

#include <span>

#include "formats/csv/records.h"

namespace ferrule::csv {

constexpr size_t kSampleLines = 1000;

struct Sample {
  char separator;
  /// Without the empty ones. There is at least one.
  std::vector<Record> records;
  /// Where each of them starts, with any empty ones before it, and then where the last ends.
  std::vector<Cursor> starts;
  /// The commonest number of cells.
  size_t width = 0;

  std::span<const Record> records_from(size_t row) const { return std::span(records).subspan(row); }
};

/// One for each separator that finds a row, the likeliest first and kNoSeparator last; or only one,
/// if the text names its separator.
std::vector<Sample> samples_of(std::string_view text, bool is_whole);

}  // namespace ferrule::csv
