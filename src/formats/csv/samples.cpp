#include "formats/csv/samples.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/check.h"

namespace ferrule::csv {
namespace {

/// Whether the cell is empty under every candidate separator.
bool is_blank(const std::string& cell) {
  return cell.find_first_not_of(",;|\t\" ") == std::string::npos;
}

Sample split_sample(std::string_view text, bool is_whole, char separator, Cursor cursor) {
  Sample sample{separator, {}, {cursor}};
  RecordReader reader(separator);
  Record record;
  while (sample.records.size() < kSampleLines && reader.read(text, is_whole, cursor, record)) {
    if (std::ranges::all_of(record.cells, is_blank)) continue;
    sample.records.push_back(record);
    sample.starts.push_back(cursor);
  }
  std::map<size_t, size_t> widths;
  for (const Record& row : sample.records_from(sample.records.size() / 2))
    ++widths[row.cells.size()];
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

std::vector<Sample> samples_of(std::string_view text, bool is_whole, char separator,
                               int64_t skip_lines) {
  if (text.starts_with("sep=") && text.find_first_of("\r\n") == 5) {  // Excel's convention.
    if (separator == 0) separator = text[4];
    skip_lines = std::max<int64_t>(skip_lines, 1);
  }
  Cursor start;
  while (start.line <= skip_lines && start.at < text.size()) skip_line(text, start);
  // The comma comes after the semicolon, since it may be the decimal mark.
  std::vector<char> candidates = {'\t', ';', '|', ',', ' ', kNoSeparator};
  if (separator != 0) candidates = {separator};
  std::vector<Sample> samples;
  for (const char each : candidates) samples.push_back(split_sample(text, is_whole, each, start));
  require_rows(!samples.back().records.empty(), is_whole);
  // Split at spaces, a,"b " opens a quote that never closes. The quote is really open only if no
  // other separator finds columns.
  if (std::erase_if(samples, [](const Sample& sample) { return sample.records.empty(); }) > 0) {
    require_rows(std::ranges::max_element(samples, {}, &Sample::width)->width > 1, is_whole);
  }
  return samples;
}

}  // namespace ferrule::csv
