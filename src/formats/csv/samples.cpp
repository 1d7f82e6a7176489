#include "formats/csv/samples.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/check.h"

namespace ferrule::csv {
namespace {

/// Whichever the separator turns out to be.
bool is_blank(const std::string& cell) {
  return cell.find_first_not_of(",;|\t\" ") == std::string::npos;
}

Sample cut_up(std::string_view text, bool is_whole, char separator, Cursor cursor) {
  Sample sample{separator, {}, {cursor}};
  std::map<size_t, size_t> widths;
  Record record;
  while (sample.records.size() < kSampleLines &&
         read_record(text, is_whole, separator, cursor, record)) {
    if (std::ranges::all_of(record.cells, is_blank)) continue;
    ++widths[record.cells.size()];
    sample.records.push_back(record);
    sample.starts.push_back(cursor);
  }
  size_t most = 0;
  for (const auto& [width, count] : widths) {
    if (count >= most) std::tie(sample.width, most) = std::pair(width, count);
  }
  return sample;
}

void require_rows(bool has_rows, bool is_whole) {
  require(has_rows, "it has no {}",
          is_whole ? "rows" : "row that ends near its start. Is a quote left open?");
}

}  // namespace

std::vector<Sample> samples_of(std::string_view text, bool is_whole) {
  std::vector<Sample> samples;
  Cursor after;
  if (Record record; read_record(text, is_whole, kNoSeparator, after, record) &&
                     text.starts_with("sep=") && text.find_first_of("\r\n") == 5) {
    samples.push_back(cut_up(text, is_whole, text[4], after));  // As Excel reads it.
    require_rows(!samples.back().records.empty(), is_whole);
    return samples;
  }
  // The comma comes late, since it may be the decimal mark.
  for (const char separator : {'\t', ';', '|', ',', ' ', kNoSeparator}) {
    samples.push_back(cut_up(text, is_whole, separator, {}));
  }
  require_rows(!samples.back().records.empty(), is_whole);
  // Cut at spaces, "a","b " opens a quote that never closes. Unless another separator finds
  // columns, though, the quote is really open.
  if (std::erase_if(samples, [](const Sample& sample) { return sample.records.empty(); }) > 0) {
    require_rows(std::ranges::max_element(samples, {}, &Sample::width)->width > 1, is_whole);
  }
  return samples;
}

}  // namespace ferrule::csv
