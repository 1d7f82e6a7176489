// The first lines of a table, split with each candidate separator.
#pragma once

#include <span>

#include "formats/csv/records.h"

namespace ferrule::csv {

constexpr size_t kSampleLines = 1000;

struct Sample {
  char separator;
  /// The records that are not empty; at least one.
  std::vector<Record> records;
  /// Where each record starts, including any empty records before it, and then where the last ends.
  std::vector<Cursor> starts;
  /// The commonest number of cells in the later half of the records, which a title does not reach.
  size_t width = 0;

  std::span<const Record> records_from(size_t row) const { return std::span(records).subspan(row); }
};

/// One sample for each separator that finds a record, in order of preference and with kNoSeparator
/// last. There is only one if `separator` is not 0, or if a first line such as "sep=;" names it.
std::vector<Sample> samples_of(std::string_view text, bool is_whole, char separator,
                               int64_t skip_lines);

}  // namespace ferrule::csv
