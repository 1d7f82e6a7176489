#include "formats/csv/table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <numeric>
#include <unordered_map>

#include "base/check.h"

namespace ferrule::csv {
namespace {

constexpr size_t kSampleLines = 1000;
constexpr size_t kSampleBytes = size_t{4} << 20;
constexpr size_t kLongestRow = size_t{64} << 20;

/// Converters turn a name's spaces and signs into underscores, and people change its case.
std::string loosely(std::string_view name) {
  std::string loose;
  for (const unsigned char c : trimmed(name)) {
    if (std::isalnum(c) != 0 || c >= 0x80) loose += static_cast<char>(std::tolower(c));
  }
  return loose.empty() ? std::string(name) : loose;
}

/// For each name, the cells that are it; or if there are none, those that loosely are.
std::vector<std::vector<size_t>> find_names(const Record& header,
                                            const std::vector<std::string>& names) {
  std::unordered_map<std::string, std::vector<size_t>> loose;
  for (size_t i = 0; i < header.cells.size(); ++i) loose[loosely(header.cells[i])].push_back(i);
  std::vector<std::vector<size_t>> places;
  for (const std::string& name : names) {
    std::vector<size_t>& found = places.emplace_back(loose[loosely(name)]);
    const bool has_exact =
        std::ranges::any_of(found, [&](size_t i) { return header.cells[i] == name; });
    // A cell that is exactly one name is no other.
    std::erase_if(found, [&](size_t i) {
      return header.cells[i] != name &&
             (has_exact || std::ranges::count(names, header.cells[i]) > 0);
    });
  }
  return places;
}

/// The cells that are numbers less those that are words.
int64_t lead_of_numbers(const Record& record) {
  int64_t lead = 0;
  for (const std::string& cell : record.cells)
    lead += is_missing(cell) ? 0 : is_number(cell) ? 1 : -1;
  return lead;
}

/// What pandas calls columns that have no names: 0, 1, 2 and so on, perhaps after an empty cell.
bool counts_columns(const Record& record) {
  const size_t first = record.cells[0].empty() ? 1 : 0;
  for (size_t i = first; i < record.cells.size(); ++i) {
    if (record.cells[i] != std::to_string(i - first)) return false;
  }
  return record.cells.size() > 1;
}

bool is_total(std::string_view cell) {
  if (cell.empty() || std::isalpha(static_cast<unsigned char>(cell[0])) == 0) return false;
  const std::string word = loosely(cell);
  return word == "total" || word == "totals" || word == "grandtotal" || word == "sum";
}

std::string quoted_list(std::span<const std::string> names) {
  constexpr size_t kMostShown = 20;
  return fmt::format("\"{:.60}\"{}",
                     fmt::join(names.first(std::min(names.size(), kMostShown)), "\", \""),
                     names.size() > kMostShown ? ", ..." : "");
}

}  // namespace

std::vector<Table::Sample> Table::samples() {
  while (!is_whole_ && text_.size() < kSampleBytes &&
         std::max(std::ranges::count(text_, '\n'), std::ranges::count(text_, '\r')) <
             kSampleLines) {
    is_whole_ = !stream_.read(text_);
  }
  // The comma comes late, since it may be the decimal mark.
  std::string separators = {'\t', ';', '|', ',', ' ', kNoSeparator};
  Cursor start;
  Record record;
  if (Cursor after; read_record(text_, is_whole_, kNoSeparator, after, record) &&
                    text_.starts_with("sep=") && text_.find_first_of("\r\n") == 5) {
    separators = text_[4];  // As Excel reads it.
    start = after;
  }
  std::vector<Sample> all;
  for (const char separator : separators) {
    Sample& sample = all.emplace_back(Sample{separator, {}, {start}});
    std::map<size_t, size_t> widths;
    for (Cursor cursor = start; sample.records.size() < kSampleLines &&
                                read_record(text_, is_whole_, separator, cursor, record);) {
      const auto is_blank = [](const std::string& cell) {
        return cell.find_first_not_of(",;|\t\" ") == std::string::npos;
      };
      if (std::ranges::all_of(record.cells, is_blank)) continue;
      ++widths[record.cells.size()];
      sample.records.push_back(record);
      sample.starts.push_back(cursor);
    }
    size_t most = 0;
    for (const auto& [width, count] : widths) {
      if (count >= most) std::tie(sample.width, most) = std::pair(width, count);
    }
  }
  return all;
}

Table::Table(const std::string& path, const Wanted& wanted, Notice notice)
    : notice_(std::move(notice)), stream_(path) {
  const std::vector<Sample> all = samples();
  require(std::ranges::none_of(all, [](const Sample& s) { return s.records.empty(); }),
          "it has no {}", is_whole_ ? "rows" : "row that ends in its first megabytes");
  const Sample* chosen = nullptr;
  std::optional<size_t> first_row;
  for (size_t i = 0; i < all.size() && !first_row && !wanted.names.empty(); ++i) {
    chosen = &all[i];
    first_row = match_names(all[i], wanted);
  }
  if (!first_row) {
    const size_t enough = std::max({wanted.count, wanted.names.size(), size_t{2}});
    auto found = std::ranges::find_if(all, [&](const Sample& s) { return s.width >= enough; });
    if (found == all.end()) found = std::ranges::max_element(all, {}, &Sample::width);
    // A lone column's commas are decimal ones, and its spaces are in its name.
    const bool is_lone = wanted.count == 1 && wanted.naming != Wanted::Demanded &&
                         is_number(all.back().records.back().cells[0]);
    chosen = is_lone ? &all.back() : &*found;
    first_row = take_in_order(*chosen, wanted);
  }
  separator_ = chosen->separator;
  cursor_ = chosen->starts[*first_row];
  // Where semicolons part the cells, a point may well set thousands apart.
  numbers_ = NumberReader(wanted.decimal, separator_ == ';' ? 0 : '.');
  for (const Record& row : std::span(chosen->records).subspan(*first_row)) {
    for (size_t i = 0; i < columns_.size() && columns_[i] < row.cells.size(); ++i) {
      if (i >= wanted.is_text.size() || !wanted.is_text[i]) numbers_.learn(row.cells[columns_[i]]);
    }
  }
}

std::optional<size_t> Table::match_names(const Sample& sample, const Wanted& wanted) {
  constexpr size_t kMostTitleLines = 100;
  for (size_t row = 0; row < std::min(sample.records.size(), kMostTitleLines); ++row) {
    const Record& record = sample.records[row];
    // One cell is a table only where no separator finds more.
    const bool is_lone = sample.separator == kNoSeparator;
    if (record.cells.size() < std::max<size_t>(wanted.names.size(), is_lone ? 1 : 2)) continue;
    // A title may have the names among its words.
    if (sample.separator == ' ' && record.cells.size() != sample.width) continue;
    const auto places = find_names(record, wanted.names);
    if (std::ranges::any_of(places, &std::vector<size_t>::empty)) continue;
    for (size_t i = 0; i < places.size(); ++i) {
      require(places[i].size() == 1, "line {}: {} columns are called \"{}\". Rename all but one",
              record.line, places[i].size(), wanted.names[i]);
      columns_.push_back(places[i][0]);
    }
    header_ = record.cells;
    while (header_.back().empty()) header_.pop_back();
    cells_ = header_.size();
    return row + 1;
  }
  return std::nullopt;
}

size_t Table::take_in_order(const Sample& sample, const Wanted& wanted) {
  const std::vector<Record>& records = sample.records;
  // Titles fill fewer cells than a header does, and rows of data are mostly numbers.
  const size_t full = std::min(wanted.count > 0 ? wanted.count : sample.width - 1, sample.width);
  const auto starts_table = [&](const Record& record) {
    return record.filled() >= full || lead_of_numbers(record) > 0;
  };
  size_t row = std::ranges::find_if(records, starts_table) - records.begin();
  require(row < records.size(), "it has no header and no row of numbers");
  const Record& first = records[row];
  if (row > 0) notice_(fmt::format("the table is taken to start at line {}", first.line));
  cells_ = first.cells.size();
  const auto has_fraction = [](const Record& record) {
    return std::ranges::any_of(record.cells, [](const std::string& cell) {
      return cell.find_first_of(".,") != std::string::npos;
    });
  };
  if (counts_columns(first) &&
      (first.cells[0].empty() || std::ranges::any_of(records, has_fraction))) {
    notice_(fmt::format("line {} only counts the columns, and is taken for a header", first.line));
    header_ = records[row++].cells;
  } else if (lead_of_numbers(first) < 0) {
    header_ = records[row++].cells;
  }

  std::vector<std::string> missing;
  const auto places = find_names(first, wanted.names);
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i].empty()) missing.push_back(wanted.names[i]);
  }
  const bool has_text = std::ranges::count(wanted.is_text, true) > 0;
  if (has_text || wanted.naming == Wanted::Demanded ||
      (!header_.empty() && wanted.naming == Wanted::Known)) {
    fail(
        "line {}: there is no column {}, only {}. Rename the columns, or list yours in the model's "
        "order with --columns",
        first.line, quoted_list(missing), quoted_list(first.cells));
  }
  columns_.resize(cells_);
  std::iota(columns_.begin(), columns_.end(), 0);
  drop_idle_columns(std::span(records).subspan(row), wanted.count);
  require(wanted.count == 0 || columns_.size() == wanted.count,
          "line {}: there {} {} column{} ({}), but the model takes {}{}", first.line,
          columns_.size() == 1 ? "is" : "are", columns_.size(), columns_.size() == 1 ? "" : "s",
          quoted_list(first.cells), wanted.count,
          columns_.size() < wanted.count ? ""
          : header_.empty()              ? ". Remove the others"
                                         : ". List those with --columns");
  return row;
}

/// Spreadsheets save empty columns beside a table, and pandas one of row numbers with no name.
void Table::drop_idle_columns(std::span<const Record> rows, size_t count) {
  const auto is_idle = [&](size_t column) {
    return (header_.empty() || header_[column].empty()) &&
           std::ranges::all_of(rows, [&](const Record& row) {
             return column >= row.cells.size() || row.cells[column].empty();
           });
  };
  const auto has_spare = [&] { return columns_.size() > std::max<size_t>(count, 1); };
  while (has_spare() && is_idle(columns_.back())) {
    columns_.pop_back();
    --cells_;
  }
  for (size_t i = 0; i < columns_.size() && has_spare();) {
    if (is_idle(columns_[i]) && (!header_.empty() || i == 0)) {
      idle_columns_.push_back(columns_[i]);
      columns_.erase(columns_.begin() + static_cast<int64_t>(i));
    } else {
      ++i;
    }
  }
  if (has_spare() && !header_.empty() && columns_[0] == 0 &&
      (header_[0].empty() || header_[0] == "Unnamed: 0")) {
    columns_.erase(columns_.begin());
  }
}

bool Table::next() {
  do {
    while (!read_record(text_, is_whole_, separator_, cursor_, record_)) {
      if (is_whole_) return false;
      text_.erase(0, std::exchange(cursor_.at, 0));
      require(text_.size() < kLongestRow, "line {}: the row does not end. Is a quote left open?",
              cursor_.line);
      // By as much again, so that a long row is not read over and over.
      const size_t before = text_.size();
      do {
        is_whole_ = !stream_.read(text_);
      } while (!is_whole_ && text_.size() < 2 * before);
    }
    require(record_.fault.empty(), "line {}: {}", line(), record_.fault);
  } while (record_.filled() == 0);
  std::vector<std::string>& cells = record_.cells;
  if (is_total(cells[0]) && !std::exchange(has_told_of_total_, true)) {
    notice_(fmt::format("line {} looks like a total, but is taken as a row", line()));
  }
  while (cells.size() > cells_ && cells.back().empty()) cells.pop_back();
  require(cells.size() == cells_, "line {}: it has {} cell{}, but the table has {} columns{}",
          line(), cells.size(), cells.size() == 1 ? "" : "s", cells_,
          cells.size() < cells_ ? ". Fill it up, or remove it if it is no row"
                                : ". Put quotes round a cell that holds the separator");
  for (const size_t column : idle_columns_) {
    require(cells[column].empty(), "line {}: column {} was empty so far, but holds \"{:.60}\"",
            line(), column + 1, cells[column]);
  }
  return true;
}

std::string Table::describe(size_t column) const {
  const size_t place = columns_[column];
  return header_.empty() || header_[place].empty()
             ? fmt::format("line {}, column {}", line(), place + 1)
             : fmt::format("line {}, column \"{}\"", line(), header_[place]);
}

template <class Read>
auto Table::read_cell(size_t column, const Read& read) {
  try {
    return read(record_.cells[columns_[column]]);
  } catch (const Error& error) {
    rethrow_with_context(error, describe(column));
  }
}

double Table::real(size_t column) {
  return read_cell(column, [&](const std::string& cell) { return numbers_.real(cell); });
}

int64_t Table::integer(size_t column) {
  return read_cell(column, [&](const std::string& cell) { return numbers_.integer(cell); });
}

std::string Table::text(size_t column) {
  return read_cell(column, [](const std::string& cell) {
    require(is_utf8(cell), "the text is not UTF-8. Save the file as CSV in UTF-8");
    return cell;
  });
}

}  // namespace ferrule::csv
