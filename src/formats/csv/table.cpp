#include "formats/csv/table.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/check.h"
#include "base/limits.h"
#include "formats/csv/names.h"

namespace ferrule::csv {
namespace {

constexpr size_t kSampleBytes = size_t{4} << 20;
bool is_total(std::string_view cell) {
  if (cell.empty() || std::isalpha(static_cast<unsigned char>(cell[0])) == 0) return false;
  const std::string word = loosely(cell);
  return word == "total" || word == "totals" || word == "grandtotal" || word == "sum";
}

}  // namespace

Table::Table(const std::string& path, const Wanted& wanted, Notice notice)
    : notice_(std::move(notice)), stream_(path, wanted.encoding) {
  while (!is_whole_ && text_.size() < kSampleBytes &&
         std::max(std::ranges::count(text_, '\n'), std::ranges::count(text_, '\r')) <
             kSampleLines) {
    is_whole_ = !stream_.read(text_);
  }
  layout_ = find_layout(samples_of(text_, is_whole_), wanted, notice_);
  cursor_ = layout_.start;
}

bool Table::read_any_record() {
  while (!read_record(text_, is_whole_, layout_.separator, cursor_, record_)) {
    if (is_whole_) return false;
    text_.erase(0, std::exchange(cursor_.at, 0));
    require(text_.size() < limits::kTableRowBytes,
            "line {}: the row does not end. Is a quote left open?", cursor_.line);
    // By as much again, so that a long row is not read over and over.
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
    // pandas puts quotes round a lone missing value, to tell it from an empty line.
    if (record_.filled() > 0 || (layout_.cells == 1 && record_.starts_with_quote)) {
      if (first_empty_line != 0 && !std::exchange(has_told_of_gap_, true)) {
        notice_(fmt::format("line {} has no values. It and any like it get a line of empty cells",
                            first_empty_line));
      }
      return true;
    }
    // An empty line is how a spreadsheet saves an empty row only if there is one column.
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
  if (is_total(cells[0]) && !std::exchange(has_told_of_total_, true)) {
    notice_(fmt::format("line {} looks like a total, but is taken as a row", line()));
  }
  while (cells.size() > layout_.cells && cells.back().empty()) cells.pop_back();
  require(cells.size() == layout_.cells,
          "line {}: it has {} cell{}, but the table has {} columns{}", line(), cells.size(),
          cells.size() == 1 ? "" : "s", layout_.cells,
          cells.size() < layout_.cells ? ". Fill it up, or remove it if it is no row"
                                       : ". Put quotes round a cell that holds the separator");
  for (const size_t column : layout_.idle_columns) {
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

template <class Read>
auto Table::read_cell(size_t column, const Read& read) {
  try {
    return read(text(column));
  } catch (const Error& error) {
    rethrow_with_context(error, describe(column));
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
