#include "formats/csv/header.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/check.h"
#include "base/names.h"
#include "formats/csv/names.h"
#include "formats/csv/numbers.h"

namespace ferrule::csv {
namespace {

constexpr size_t kMostTitleLines = 100;

size_t numbers_in(const Record& record) { return std::ranges::count_if(record.cells, is_number); }

size_t words_in(const Record& record) {
  return std::ranges::count_if(
      record.cells, [](const std::string& cell) { return !is_missing(cell) && !is_number(cell); });
}

/// Unlike a number that is written wrongly, such as <5, a name starts with a letter.
size_t names_in(const Record& record) {
  return std::ranges::count_if(record.cells, [](const std::string& cell) {
    const size_t start = std::min(cell.find_first_not_of(",;|\t# "), cell.size());
    const auto first = static_cast<unsigned char>(cell[start]);
    // Such as #DIV/0! or #NAME?, which a spreadsheet leaves in place of a number.
    const bool is_error = cell.starts_with('#') && (cell.ends_with('!') || cell.ends_with('?'));
    return !is_missing(cell) && !is_error && (std::isalpha(first) != 0 || first >= 0x80);
  });
}

bool has_fraction(const Record& record) {
  return std::ranges::any_of(record.cells, [](const std::string& cell) {
    return cell.find_first_of(".,") != std::string::npos;
  });
}

/// But for empty cells at their ends.
bool are_as_wide(const Record& a, const Record& b) {
  const size_t shared = std::min(a.cells.size(), b.cells.size());
  const std::span longer(a.cells.size() > shared ? a.cells : b.cells);
  return std::ranges::all_of(longer.subspan(shared), &std::string::empty);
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

/// Whether each row has one cell more than the header, and that is in quotes or counts the rows.
bool have_row_names(std::span<const Record> rows, const Record& header) {
  if (rows.empty() || rows[0].line != header.line + 1) return false;
  std::vector<std::string> names;
  for (const Record& row : rows) {
    if (row.cells.size() != header.cells.size() + 1 || !row.fault.empty()) return false;
    names.push_back(row.cells[0]);
  }
  // Such rows only end with a separator.
  if (std::ranges::all_of(rows, [](const Record& row) { return row.cells.back().empty(); })) {
    return false;
  }
  // Under a lone name, 1,5 and 2,5 are numbers.
  return (header.starts_with_quote && std::ranges::all_of(rows, &Record::starts_with_quote)) ||
         (header.cells.size() > 1 && rows.size() > 1 &&
          (counts_from(names, 0) || counts_from(names, 1)));
}

/// The first record that fills so many cells, none with a word; or the end.
size_t first_plain_row(const std::vector<Record>& records, size_t full) {
  // A year may be the title of a lone column.
  const bool has_title = records.size() > 2 && records[0].filled() == 1 &&
                         records[1].line > records[0].line + 1 && names_in(records[1]) > 0;
  const auto is_plain = [&](const Record& row) {
    return row.filled() >= full && words_in(row) == 0;
  };
  return std::find_if(records.begin() + (has_title ? 1 : 0), records.end(), is_plain) -
         records.begin();
}

/// Of the lines of words that are above `plain_row` and as wide as the table, the one with the most
/// names, and of those the nearest to the numbers.
std::optional<size_t> header_of_words(const Sample& sample, size_t plain_row) {
  const bool has_numbers = plain_row < sample.records.size();
  std::optional<size_t> best;
  size_t most = 0;
  for (size_t row = 0; row < std::min(plain_row, kMostTitleLines); ++row) {
    const Record line = as_header(sample, row);
    const bool is_wide = line.cells.size() == sample.width ||
                         (has_numbers && are_as_wide(line, sample.records[plain_row]));
    // Spreadsheets fill a title up with empty cells.
    const bool is_title = line.cells.size() > 2 && line.filled() == 1 && !line.cells[0].empty() &&
                          has_numbers && sample.records[plain_row].filled() > 1;
    if (!is_wide || is_title || words_in(line) <= numbers_in(line)) continue;
    if (!best || names_in(line) > most || (names_in(line) == most && has_numbers)) {
      best = row;
      most = names_in(line);
    }
  }
  return best;
}

/// A first line of numbers may name the columns too: pandas counts them, and people use years.
Top top_at_numbers(const Sample& sample, size_t row) {
  const std::vector<std::string>& cells = sample.records[row].cells;
  const std::span<const Record> rest = sample.records_from(row + 1);
  if (rest.empty()) return {row};
  const bool has_index = cells[0].empty();
  const std::span<const std::string> labels = std::span(cells).subspan(has_index ? 1 : 0);
  const bool is_count = counts_from(labels, 0);
  if (is_count && cells.size() > 1) {
    const bool is_unlike_rows = cells.size() > 3 &&
                                std::ranges::count(rest, cells, &Record::cells) == 0 &&
                                !counts_from(rest[0].cells, std::ssize(cells));
    if (has_index || is_unlike_rows || std::ranges::any_of(rest, has_fraction)) {
      return {row, true,
              "only counts the columns, and is taken for a header. If it is a row, give "
              "--no-header"};
    }
  }
  const std::vector<int64_t> numbers = rising_integers(labels);
  const bool may_be_labels = numbers.size() > 1 && (has_index || has_fraction(rest[0]) ||
                                                    (numbers[0] >= 1900 && numbers.back() <= 2100));
  if (!is_count && !may_be_labels) return {row};
  return {row, false, "may name the columns, but is taken as a row. Give --header or --no-header"};
}

/// Whether an empty line or row comes between this record and the next.
bool has_gap_after(const std::vector<Record>& records, size_t row) {
  if (row + 1 >= records.size()) return false;
  int64_t last_line = records[row].line;
  for (const std::string& cell : records[row].cells) last_line += std::ranges::count(cell, '\n');
  return records[row + 1].line > last_line + 1;
}

/// Whether it has several names, all the same.
bool repeats_one_word(const Record& record) {
  std::vector<std::string> words = record.cells;
  std::erase_if(words, [](const std::string& cell) { return is_missing(cell) || is_number(cell); });
  return words.size() > 1 && std::ranges::count(words, words[0]) == std::ssize(words);
}

/// Over one column, a title and an empty line look like a header and an empty row. They may be that
/// if the title is one word, or if what follows is what people write for want of a number.
bool may_head_lone_column(const Record& title, const Record& next) {
  constexpr std::string_view kStarts[] = {"unk", "missing", "no ",   "not ",    "n.",     "nil",
                                          "tbd", "tbc",     "error", "pending", "refused"};
  const std::string word = lower_case(next.cells[0]);
  return title.filled() == 1 && next.filled() == 1 &&
         (title.cells[0].find(' ') == std::string::npos ||
          std::ranges::any_of(kStarts, [&](auto start) { return word.starts_with(start); }));
}

/// The first line that would do as the header, with the one at `row` among its rows.
std::optional<size_t> earlier_header(const Sample& sample, size_t row, bool is_promised) {
  const std::vector<Record>& records = sample.records;
  const Record header = as_header(sample, row);
  const bool is_like_row = repeats_one_word(header);
  // An empty line ends a title, unless the rows have them too.
  const bool is_spaced =
      has_gap_after(records, row) && (row + 2 == records.size() || has_gap_after(records, row + 1));
  std::optional<size_t> found;
  bool is_set_off = false;
  bool has_numbers_between = false;
  for (size_t above = row; above-- > 0;) {
    is_set_off |= !is_spaced && has_gap_after(records, above);
    const Record line = as_header(sample, above);
    if (!are_as_wide(line, header)) continue;
    const size_t index = line.cells[0].empty() && !header.cells[0].empty() ? 1 : 0;
    const bool is_full = line.filled() + index >= header.filled();
    const bool has_names = is_promised || words_in(line) > numbers_in(line);
    const bool is_title = is_set_off && !has_numbers_between && !may_head_lone_column(line, header);
    if (is_like_row ? line.filled() > 1 : is_full && has_names && !is_title) found = above;
    has_numbers_between |= words_in(line) == 0;
  }
  return found;
}

}  // namespace

Record as_header(const Sample& sample, size_t row) {
  Record header = sample.records[row];
  std::vector<std::string>& cells = header.cells;
  const std::span<const Record> rows = sample.records_from(row + 1);
  if (cells[0] == "#") {
    // It may also be the name of a column.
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
  // One cell is a table only where no separator finds more.
  const size_t fewest = sample.separator == kNoSeparator ? 1 : 2;
  for (size_t row = 0; row < std::min(sample.records.size(), kMostTitleLines); ++row) {
    const Record line = as_header(sample, row);
    const size_t width = line.cells.size();
    if (width < std::max(fewest, names.size())) continue;
    // A title may have the names among its words.
    const std::span<const Record> rows = sample.records_from(row + 1);
    if (sample.separator == ' ' && !rows.empty() &&
        (rows[0].cells.size() != width || rows.back().cells.size() != width)) {
      continue;
    }
    if (missing_names(line, names).empty()) return row;
    if (width > 1 && width == sample.width && numbers_in(line) == width) break;
  }
  return std::nullopt;
}

Top find_top(const Sample& sample, size_t count, std::optional<bool> has_header) {
  if (!has_header.value_or(true)) return {};
  const std::vector<Record>& records = sample.records;
  const size_t full = std::min(count > 0 ? count : sample.width - 1, sample.width);
  const size_t plain_row = first_plain_row(records, full);
  const auto may_be_row = [](const Record& record) {
    return words_in(record) == 0 || numbers_in(record) > words_in(record);
  };
  const size_t first_row = std::ranges::find_if(records, may_be_row) - records.begin();
  if (const std::optional<size_t> row = header_of_words(sample, plain_row)) {
    const Record header = as_header(sample, *row);
    // It takes a whole header to show that numbers above it are a title.
    if (*row < first_row || words_in(header) >= full) {
      const bool is_full = header.filled() >= full || header.cells[0].empty();
      const bool is_plain = is_full && names_in(header) > 0 && numbers_in(header) == 0;
      if (has_header || is_plain) return {*row, true};
      return {*row, true, "is taken for a header, though not all its cells are names"};
    }
  }
  const auto starts_table = [&](const Record& record) {
    return may_be_row(record) || (record.filled() >= full && record.cells.size() == sample.width);
  };
  const size_t row = std::ranges::find_if(records, starts_table) - records.begin();
  if (row == records.size()) return {};
  return has_header ? Top{row, true} : top_at_numbers(sample, row);
}

void check_header(const Sample& sample, size_t row, bool is_promised) {
  const Record& header = sample.records[row];
  if (header.cells[0] == "#" || header.cells[0].starts_with("# ")) return;
  if (const std::optional<size_t> above = earlier_header(sample, row, is_promised)) {
    fail(
        "line {}: {} may be the header, or a row without numbers under the header in line {}. If "
        "it is a row, correct it, or empty the cells whose values are missing. If it is the "
        "header, remove the lines above it, or name its columns with --columns",
        header.line, quoted_list(header.cells), sample.records[*above].line);
  }
  require(is_promised || !repeats_one_word(header),
          "line {}: {} may be the header, or a row without numbers. If it is a row, correct it, or "
          "empty the cells whose values are missing. If it is the header, give --header",
          header.line, quoted_list(header.cells));
}

}  // namespace ferrule::csv
