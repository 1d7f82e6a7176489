#include "formats/csv/header.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "formats/csv/names.h"
#include "formats/csv/numbers.h"

namespace ferrule::csv {
namespace {

bool is_all_numbers(const Record& record) {
  return std::ranges::all_of(record.cells,
                             [](const auto& cell) { return is_missing(cell) || is_number(cell); });
}

bool is_comment(const Record& record) {
  return record.cells[0] == "#" || record.cells[0].starts_with("# ");
}

bool has_fraction(const Record& record) {
  return std::ranges::any_of(record.cells, [](const std::string& cell) {
    return cell.find_first_of(".,") != std::string::npos;
  });
}

/// The number of cells up to the last one that is filled. Spreadsheets pad a title with empty ones.
size_t used_cells(const Record& record) {
  size_t count = record.cells.size();
  while (count > 0 && record.cells[count - 1].empty()) --count;
  return count;
}

/// Empty unless the cells are integers, each greater than the one before.
std::vector<int64_t> rising_integers(std::span<const std::string> cells) {
  std::vector<int64_t> numbers;
  for (const std::string& cell : cells) {
    int64_t number = 0;
    const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
    if (error != std::errc() || end != cell.data() + cell.size()) return {};
    if (!numbers.empty() && number <= numbers.back()) return {};
    numbers.push_back(number);
  }
  return numbers;
}

bool counts_from(std::span<const std::string> cells, int64_t first) {
  const std::vector<int64_t> numbers = rising_integers(cells);
  return !numbers.empty() && numbers[0] == first && numbers.back() == first + std::ssize(cells) - 1;
}

/// Whether each row has one cell more than the header, which is quoted or counts the rows.
bool have_row_names(std::span<const Record> rows, const Record& header) {
  if (rows.empty() || rows[0].line != header.line + 1) return false;
  std::vector<std::string> names;
  for (const Record& row : rows) {
    if (row.cells.size() != header.cells.size() + 1 || !row.fault.empty()) return false;
    names.push_back(row.cells[0]);
  }
  // Rows that only end with a separator have no extra column.
  if (std::ranges::all_of(rows, [](const Record& row) { return row.cells.back().empty(); })) {
    return false;
  }
  // Under a single unquoted name, 1,5 and 2,5 are numbers with a decimal comma.
  return (header.starts_with_quote && std::ranges::all_of(rows, &Record::starts_with_quote)) ||
         (header.cells.size() > 1 && rows.size() > 1 &&
          (counts_from(names, 0) || counts_from(names, 1)));
}

/// The first record that is neither a comment nor text that stops short of the last column.
size_t after_title(const Sample& sample) {
  size_t columns = 0;
  for (const Record& record : sample.records) {
    if (record.cells.size() == sample.width) columns = std::max(columns, used_cells(record));
  }
  size_t row = 0;
  for (; row + 1 < sample.records.size(); ++row) {
    const Record& line = sample.records[row];
    if (is_comment(line)) continue;
    const auto count = [&](auto test) { return std::ranges::count_if(line.cells, test); };
    const bool is_text = !is_all_numbers(line) && count(is_number) <= count(is_name);
    if (!is_text || used_cells(as_header(sample, row)) >= columns) break;
  }
  return row;
}

Top::Kind kind_of_line(const Sample& sample, size_t row) {
  const Record& line = sample.records[row];
  const std::vector<std::string>& cells = line.cells;
  // One repeated word, such as "missing", is more likely a row.
  const bool repeats = cells.size() > 1 && std::ranges::count(cells, cells[0]) == std::ssize(cells);
  if (is_all_names(line) && !repeats) return Top::Header;

  const std::span<const Record> rows = sample.records_from(row + 1);
  const bool has_index = cells[0].empty();
  const auto labels = std::span(cells).subspan(has_index ? 1 : 0);
  const std::vector<int64_t> numbers = rising_integers(labels);
  if (rows.empty() || numbers.empty()) return Top::Row;
  if (counts_from(labels, 0)) {
    const bool is_unlike_rows = cells.size() > 3 &&
                                std::ranges::count(rows, cells, &Record::cells) == 0 &&
                                !counts_from(rows[0].cells, std::ssize(cells));
    const bool is_header = has_index || is_unlike_rows || std::ranges::any_of(rows, has_fraction);
    return is_header && cells.size() > 1 ? Top::ColumnNumbers : Top::Ambiguous;
  }
  // Years and wavelengths are common names of columns.
  const bool may_be_names = has_index || (numbers[0] >= 1900 && numbers.back() <= 2100) ||
                            (numbers[0] >= 100 && has_fraction(rows[0]));
  return numbers.size() > 1 && may_be_names ? Top::Ambiguous : Top::Row;
}

}  // namespace

bool is_name(std::string_view cell) {
  if (is_missing(cell) || is_number(cell) || cell.ends_with('!') || cell == "#NAME?") return false;
  const size_t start = cell.find_first_not_of(",;|\t#_%$(['\" ");
  if (start == std::string_view::npos) return false;
  const auto first = static_cast<unsigned char>(cell[start]);
  return std::isalpha(first) != 0 || first >= 0x80;
}

bool is_all_names(const Record& record) {
  return std::ranges::any_of(record.cells, is_name) &&
         std::ranges::none_of(record.cells, is_number);
}

Record as_header(const Sample& sample, size_t row) {
  Record header = sample.records[row];
  std::vector<std::string>& cells = header.cells;
  const std::span<const Record> rows = sample.records_from(row + 1);
  if (cells[0] == "#") {
    // A column may also be named "#".
    const bool is_extra = !rows.empty() && rows[0].cells.size() + 1 == cells.size();
    if (sample.separator == ' ' && is_extra) cells.erase(cells.begin());
  } else if (cells[0].starts_with("# ")) {
    cells[0].erase(0, 2);
  } else if (have_row_names(rows, header)) {
    cells.emplace(cells.begin());
  }
  return header;
}

std::optional<size_t> find_header(const Sample& sample, const std::vector<std::string>& names) {
  constexpr size_t kMostTitleLines = 100;
  for (size_t row = 0; row < std::min(sample.records.size(), kMostTitleLines); ++row) {
    const Record line = as_header(sample, row);
    const size_t width = line.cells.size();
    // Spaces also separate the words of a title, which may include the names.
    const std::span<const Record> rows = sample.records_from(row + 1);
    const bool fits = sample.separator != ' ' || rows.empty() ||
                      (rows[0].cells.size() == width && rows.back().cells.size() == width);
    if (fits && line.fault.empty() && missing_names(line, names).empty()) return row;
    if (width == sample.width && is_all_numbers(sample.records[row])) break;
  }
  return std::nullopt;
}

Top find_top(const Sample& sample, std::optional<bool> has_header) {
  if (!has_header.value_or(true)) return {};
  size_t row = after_title(sample);
  if (row > 0 && kind_of_line(sample, row) != Top::Header) {
    // No header of names follows, so the line above may be the header, or a damaged row.
    const Record& above = sample.records[row - 1];
    const bool is_as_long = as_header(sample, row - 1).cells.size() == sample.width;
    if (is_comment(above) && is_as_long) return {row - 1, Top::Header};
    const auto is_plain_title = [](const Record& line) {
      return is_comment(line) || line.filled() == 1;
    };
    const bool is_title = std::ranges::all_of(std::span(sample.records).first(row), is_plain_title);
    if (!is_title || (has_header && is_as_long)) row = 0;
  }
  return {row, has_header ? Top::Header : kind_of_line(sample, row)};
}

}  // namespace ferrule::csv
