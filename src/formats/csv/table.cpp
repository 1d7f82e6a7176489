#include "formats/csv/table.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/limits.h"
#include "formats/csv/header.h"
#include "formats/csv/names.h"

namespace ferrule::csv {

Table::Table(const std::string& path, const Request& request, Notice notice)
    : notice_(std::move(notice)), stream_(path, request.encoding) {
  constexpr size_t kSampleBytes = size_t{4} << 20;
  const auto lines_after_skipped = [&] {
    return std::max(std::ranges::count(text_, '\n'), std::ranges::count(text_, '\r')) -
           request.skip_lines;
  };
  while (!is_whole_ && text_.size() < kSampleBytes &&
         lines_after_skipped() < static_cast<int64_t>(kSampleLines)) {
    is_whole_ = !stream_.read(text_);
  }
  layout_ = find_layout(samples_of(text_, is_whole_, request.separator, request.skip_lines),
                        request, notice_);
  reader_ = RecordReader(layout_.separator);
  cursor_ = layout_.start;
}

bool Table::read_any_record() {
  while (!reader_.read(text_, is_whole_, cursor_, record_)) {
    if (is_whole_) return false;
    text_.erase(0, std::exchange(cursor_.at, 0));
    require(text_.size() < limits::kTableRowBytes,
            "line {}: the row does not end. Is a quote left open?", cursor_.line);
    // Doubling the text keeps the time linear, as a long row is parsed again after each read.
    const size_t before = text_.size();
    do {
      is_whole_ = !stream_.read(text_);
    } while (!is_whole_ && text_.size() < 2 * before);
  }
  require(record_.fault.empty(), "line {}: {}", line(), record_.fault);
  return true;
}

bool Table::read_row() {
  int64_t first_empty_line = 0;
  empty_rows_before_ = 0;
  while (read_any_record()) {
    // In a single column, pandas writes a missing value as "" to tell it from an empty line.
    if (record_.filled() > 0 || (layout_.cells == 1 && record_.starts_with_quote)) {
      if (first_empty_line != 0 && !std::exchange(has_told_of_gap_, true)) {
        notice_(fmt::format("line {} has no values. It and any like it get a line of empty cells",
                            first_empty_line));
      }
      return true;
    }
    // A spreadsheet saves an empty row as an empty line only if there is one column.
    const bool is_row = record_.cells.size() > 1 || layout_.cells == 1;
    if (is_row && line() >= layout_.first_line && empty_rows_before_++ == 0) {
      first_empty_line = line();
    }
  }
  return false;
}

bool Table::next() {
  if (!read_row()) return false;
  std::vector<std::string>& cells = record_.cells;
  ++rows_read_;
  while (cells.size() > layout_.cells && cells.back().empty()) cells.pop_back();
  require(cells.size() == layout_.cells,
          "line {}: it has {} cell{}, but the table has {} columns{}", line(), cells.size(),
          cells.size() == 1 ? "" : "s", layout_.cells,
          cells.size() < layout_.cells
              ? ". Fill it up, or remove it if it is no row"
              : ". Quote a cell that holds the separator, or give --separator");
  for (const size_t column : layout_.empty_columns) {
    require(cells[column].empty(), "line {}: column {} was empty so far, but holds \"{:.60}\"",
            line(), column + 1, cells[column]);
  }
  return true;
}

std::string Table::describe(size_t column) const {
  const size_t place = layout_.columns[column];
  return layout_.header.empty() || layout_.header[place].empty()
             ? fmt::format("line {}, column {}", line(), place + 1)
             : fmt::format("line {}, column \"{}\"", line(), layout_.header[place]);
}

void Table::fail_in_cell(const Error& error, size_t column) const {
  // Near the top of the file, the cause may be a header that was not recognised.
  constexpr int64_t kRowsNearTop = 10;
  const bool has_header = !layout_.header.empty();
  const bool is_word = !is_missing(text(column)) && !is_number(text(column));
  std::string_view remedy;
  if (rows_read_ == 1 && !has_header && is_word) {
    remedy = ". If the line is the header, give --header; if it is a title, --skip-lines";
  } else if (rows_read_ <= kRowsNearTop && is_name(text(column))) {
    require(!has_header || !is_all_names(record_),
            "line {}: {} may be the header, or a row without numbers. If it is a row, correct it, "
            "or empty the cells whose values are missing. If it is the header, give --skip-lines "
            "{}, or name its columns with --columns",
            line(), quoted_list(record_.cells), line() - 1);
    remedy = ". To pass over a title, give --skip-lines";
  }
  fail(error.kind(), "{}: {}{}", describe(column), error.what(), remedy);
}

template <class Read>
auto Table::read_cell(size_t column, const Read& read) {
  try {
    return read(text(column));
  } catch (const Error& error) {
    fail_in_cell(error, column);
  }
}

double Table::real(size_t column) {
  return read_cell(column, [&](const std::string& cell) { return layout_.numbers.real(cell); });
}

int64_t Table::integer(size_t column) {
  return read_cell(column, [&](const std::string& cell) { return layout_.numbers.integer(cell); });
}

std::vector<std::string> Table::kept_of(const std::vector<std::string>& cells) const {
  std::vector<std::string> kept;
  for (const size_t column : layout_.kept) kept.push_back(cells[column]);
  return kept;
}

}  // namespace ferrule::csv
