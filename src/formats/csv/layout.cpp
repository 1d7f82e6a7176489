#include "formats/csv/layout.h"

#include <algorithm>
#include <numeric>

#include "base/check.h"
#include "formats/csv/header.h"
#include "formats/csv/names.h"

namespace ferrule::csv {
namespace {

using Samples = std::vector<Sample>;

bool wants_text(const Wanted& wanted) { return std::ranges::count(wanted.is_text, true) > 0; }

/// All but the columns.
Layout layout_from(const Sample& sample, const Top& top, const Notice& notice) {
  const Record first = top.is_header ? as_header(sample, top.row) : sample.records[top.row];
  // A quote that a later line closes would hide the rows between.
  const bool spans_lines = std::ranges::any_of(first.cells, [](const std::string& cell) {
    return cell.find_first_of("\r\n") != std::string::npos;
  });
  require(first.fault.empty() || !spans_lines, "line {}: {}", first.line, first.fault);
  if (top.row > 0) notice(fmt::format("the table is taken to start at line {}", first.line));
  if (!top.doubt.empty()) notice(fmt::format("line {} {}", first.line, top.doubt));
  Layout layout{.separator = sample.separator,
                .start = sample.starts[top.first_row()],
                .cells = first.cells.size()};
  if (top.is_header) layout.header = first.cells;
  if (top.row > 0) layout.first_line = first.line;
  return layout;
}

[[noreturn]] void fail_for_kept(const Record& header, const Wanted& wanted) {
  const std::vector<std::string> missing = missing_names(header, wanted.kept);
  fail("line {}: there is no column {} for --keep, only {}. Name columns of the table's header",
       header.line, quoted_list(missing.empty() ? wanted.kept : missing),
       quoted_list(header.cells));
}

/// Where the kept columns are in a header, each once.
std::vector<size_t> kept_columns(const Record& header, const Wanted& wanted) {
  const auto places = find_names(header, wanted.kept);
  std::vector<size_t> columns;
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i].empty()) fail_for_kept(header, wanted);
    require(places[i].size() == 1, "line {}: {} columns are called \"{}\". Rename all but one",
            header.line, places[i].size(), wanted.kept[i]);
    if (std::ranges::count(columns, places[i][0]) == 0) columns.push_back(places[i][0]);
  }
  return columns;
}

void learn_decimal_mark(std::span<const Record> rows, const Wanted& wanted, Layout& layout) {
  // Where semicolons part the cells, a point may well set thousands apart.
  layout.numbers = NumberReader(wanted.decimal, layout.separator == ';' ? 0 : '.');
  for (const Record& row : rows) {
    for (size_t i = 0; i < layout.columns.size(); ++i) {
      const bool is_text = i < wanted.is_text.size() && wanted.is_text[i];
      const size_t column = layout.columns[i];
      if (!is_text && column < row.cells.size()) layout.numbers.learn(row.cells[column]);
    }
  }
}

/// If the first row has the names too, the line that is taken for the header may be a title.
void tell_of_second_header(const Samples& samples, const Sample& chosen, const Record& row,
                           const Wanted& wanted, const Notice& notice) {
  const auto has_names = [&](const Sample& sample) {
    if (&sample != &chosen && (chosen.separator != kNoSeparator || sample.separator == ' ')) {
      return false;
    }
    const auto found = std::ranges::find(sample.records, row.line, &Record::line);
    return found != sample.records.end() && missing_names(*found, wanted.names).empty();
  };
  if (std::ranges::any_of(samples, has_names)) {
    notice(fmt::format("line {} looks like a header too, but is taken as a row", row.line));
  }
}

/// By the earliest line that has all the names, since a row of text may have them too.
std::optional<Layout> layout_by_names(const Samples& samples, const Wanted& wanted,
                                      const Notice& notice) {
  const Sample* best = nullptr;
  size_t best_row = 0;
  for (const Sample& sample : samples) {
    const std::optional<size_t> row = find_header(sample, wanted.names);
    if (!row) continue;
    // Spaces also part the words of a title, and of a text.
    const bool is_prose =
        sample.separator == ' ' &&
        (best != nullptr || (*row > 0 && wanted.count == 1 && wants_text(wanted)));
    if (!is_prose &&
        (best == nullptr || sample.records[*row].line < best->records[best_row].line)) {
      best = &sample;
      best_row = *row;
    }
  }
  if (best == nullptr) return std::nullopt;

  Layout layout = layout_from(*best, {best_row, true}, notice);
  const Record header = as_header(*best, best_row);
  const auto places = find_names(header, wanted.names);
  std::vector<const std::string*> claims(header.cells.size());
  for (size_t i = 0; i < places.size(); ++i) {
    require(places[i].size() == 1, "line {}: {} columns are called \"{}\". Rename all but one",
            header.line, places[i].size(), wanted.names[i]);
    const size_t column = layout.columns.emplace_back(places[i][0]);
    if (claims[column] == nullptr) claims[column] = &wanted.names[i];
    require(*claims[column] == wanted.names[i],
            R"(line {}: the column "{}" may be "{}" or "{}". Give each a column of its exact name)",
            header.line, header.cells[column], *claims[column], wanted.names[i]);
  }
  layout.kept = kept_columns(header, wanted);
  // A wanted name may be empty too.
  size_t needed = std::ranges::max(layout.columns) + 1;
  for (const size_t column : layout.kept) needed = std::max(needed, column + 1);
  while (layout.header.size() > needed && layout.header.back().empty()) layout.header.pop_back();
  layout.cells = layout.header.size();
  const std::span<const Record> rows = best->records_from(best_row + 1);
  if (!rows.empty()) tell_of_second_header(samples, *best, rows[0], wanted, notice);
  learn_decimal_mark(rows, wanted, layout);
  return layout;
}

/// For a model of one column, 1,5 and 1 200 may be one number or two. The header tells which.
const Sample& lone_or_split(const Samples& samples, const Wanted& wanted) {
  const Sample& lone = samples.back();
  const Top top = find_top(lone, 1, wanted.has_header);
  const int64_t line = lone.records[top.row].line;
  for (const Sample& split : std::span(samples).first(samples.size() - 1)) {
    const auto first = std::ranges::find(split.records, line, &Record::line);
    if (first == split.records.end()) continue;
    const size_t row = first - split.records.begin();
    if (top.is_header) {
      const size_t width = as_header(split, row).cells.size();
      const auto is_as_wide = [&](const Record& record) { return record.cells.size() == width; };
      if (width > 1 && std::ranges::any_of(split.records_from(row + 1), is_as_wide)) return split;
    } else if (wanted.decimal == 0) {
      const auto rows = split.records_from(row);
      const auto is_split = [](const Record& record) { return record.cells.size() > 1; };
      if (2 * std::ranges::count_if(rows, is_split) < std::ssize(rows)) continue;
      const Record& example = *std::ranges::find_if(rows, is_split);
      fail(
          "line {}: {} may be one number or several columns, and the model takes one. If it is "
          "one number, give its decimal mark with --decimal. If not, remove the other columns",
          example.line, quoted_list(example.cells));
    }
  }
  return lone;
}

const Sample& choose_sample(const Samples& samples, const Wanted& wanted) {
  if (wanted.count == 1 && wanted.naming != Wanted::Demanded) {
    const Sample& lone = samples.back();
    const auto is_table = [](const Sample& sample) {
      return sample.separator != ' ' && sample.width > 1;
    };
    const bool has_header = wanted.has_header.value_or(true);
    if (wants_text(wanted) && (!has_header || std::ranges::none_of(samples, is_table))) return lone;
    const auto last = std::find_if(lone.records.rbegin(), lone.records.rend(),
                                   [](const Record& row) { return !is_missing(row.cells[0]); });
    if (last != lone.records.rend() && last->fault.empty() && is_number(last->cells[0])) {
      return lone_or_split(samples, wanted);
    }
  }
  const size_t enough = std::max({wanted.count, wanted.names.size(), size_t{2}});
  const auto found =
      std::ranges::find_if(samples, [&](const Sample& sample) { return sample.width >= enough; });
  return found != samples.end() ? *found : *std::ranges::max_element(samples, {}, &Sample::width);
}

[[noreturn]] void fail_for_names(const Record& header, const Wanted& wanted) {
  const std::vector<std::string> missing = missing_names(header, wanted.names);
  require(!missing.empty(),
          "line {}: it has the model's names, but the lines around it do not fit such a header. "
          "Give each row as many cells, and remove the lines above",
          header.line);
  fail(
      "line {}: there is no column {}, only {}. Rename the columns, or list yours in the model's "
      "order with --columns{}",
      header.line, quoted_list(missing), quoted_list(header.cells),
      wants_text(wanted) ? ". If that line is a row, give --no-header" : "");
}

/// The record that is most like a header with the names.
Record nearest_header(const Sample& sample, const Wanted& wanted) {
  const auto distance = [&](const Record& record) {
    return std::pair(missing_names(record, wanted.names).size(), record.filled() < wanted.count);
  };
  constexpr size_t kMostTried = 10;
  const auto first = std::span(sample.records).first(std::min(sample.records.size(), kMostTried));
  return as_header(sample, std::ranges::min_element(first, {}, distance) - first.begin());
}

/// A title with some of the names may be a header, whose order need not be the model's.
void check_title(const Samples& samples, int64_t table_line, const Wanted& wanted) {
  for (const Sample& sample : samples) {
    for (const Record& title : sample.records) {
      if (title.line >= table_line) break;
      const auto places = find_names(title, wanted.names);
      for (size_t i = 0; i < places.size(); ++i) {
        require(places[i].empty(),
                "line {}: it names the column \"{}\", but its cells are not those of the rows. "
                "Make it a header with a cell for each column, or remove it",
                title.line, wanted.names[i]);
      }
    }
  }
}

/// Spreadsheets save empty columns beside a table.
void drop_idle_columns(std::span<const Record> rows, size_t count, Layout& layout) {
  std::vector<size_t>& columns = layout.columns;
  const auto is_idle = [&](size_t column) {
    return (layout.header.empty() || layout.header[column].empty()) &&
           std::ranges::all_of(rows, [&](const Record& row) {
             return column >= row.cells.size() || row.cells[column].empty();
           });
  };
  const auto has_spare = [&] { return columns.size() > std::max<size_t>(count, 1); };
  while (has_spare() && is_idle(columns.back())) {
    columns.pop_back();
    --layout.cells;
  }
  for (size_t i = 0; i < columns.size() && has_spare();) {
    if (is_idle(columns[i]) && (!layout.header.empty() || i == 0)) {
      layout.idle_columns.push_back(columns[i]);
      columns.erase(columns.begin() + static_cast<int64_t>(i));
    } else {
      ++i;
    }
  }
}

/// The columns at the start that have no name, or the one that pandas gives such a column.
size_t index_columns(const std::vector<std::string>& header) {
  const auto is_named = [](const std::string& name) {
    return !name.empty() && !name.starts_with("Unnamed: ");
  };
  const auto named = std::ranges::find_if(header, is_named);
  return named == header.end() ? 0 : named - header.begin();
}

/// The header is the line that names the kept columns, if there are any.
Top top_in_order(const Sample& sample, const Wanted& wanted) {
  if (!wanted.kept.empty()) {
    if (const std::optional<size_t> row = find_header(sample, wanted.kept)) return {*row, true};
  }
  const Top top = find_top(sample, wanted.count, wanted.has_header);
  if (!wanted.kept.empty() && !top.is_header) fail_for_kept(as_header(sample, top.row), wanted);
  if (top.is_header && wanted.naming == Wanted::Guessed) {
    check_header(sample, top.row, wanted.has_header.has_value());
  }
  return top;
}

/// A kept column is not fed, unless the model needs every column that there is.
void set_kept_aside(int64_t line, const Wanted& wanted, const Notice& notice, Layout& layout) {
  if (wanted.kept.empty()) return;
  Record header{.line = line, .cells = layout.header};
  header.cells.resize(layout.cells);
  layout.kept = kept_columns(header, wanted);
  const auto is_kept = [&](size_t column) { return std::ranges::count(layout.kept, column) > 0; };
  if (layout.columns.size() > wanted.count) {
    std::erase_if(layout.columns, is_kept);
    require(!layout.columns.empty(), "line {}: --keep leaves no column for the model", line);
  } else if (layout.columns.size() == wanted.count) {
    const auto fed = std::ranges::find_if(layout.columns, is_kept);
    if (fed == layout.columns.end()) return;
    notice(fmt::format("the model takes all {} columns, so the kept column \"{}\" is fed to it too",
                       wanted.count, layout.header[*fed]));
  }
}

Layout layout_in_order(const Samples& samples, const Wanted& wanted, const Notice& notice) {
  const Sample& sample = choose_sample(samples, wanted);
  if (wanted.naming == Wanted::Demanded ||
      (wants_text(wanted) && wanted.has_header.value_or(true))) {
    fail_for_names(nearest_header(sample, wanted), wanted);
  }
  const Top top = top_in_order(sample, wanted);
  const Record& first = sample.records[top.row];
  Layout layout = layout_from(sample, top, notice);
  if (wanted.naming == Wanted::Known) {
    if (top.is_header) fail_for_names(as_header(sample, top.row), wanted);
    check_title(samples, first.line, wanted);
  }

  const std::span<const Record> rows = sample.records_from(top.first_row());
  const size_t index = index_columns(layout.header);
  layout.columns.resize(layout.cells - index);
  std::iota(layout.columns.begin(), layout.columns.end(), index);
  drop_idle_columns(rows, wanted.count, layout);
  set_kept_aside(first.line, wanted, notice, layout);
  const size_t count = layout.columns.size();
  std::vector<std::string> found;
  for (const size_t column : layout.columns) {
    found.push_back((top.is_header ? layout.header : first.cells)[column]);
  }
  require(wanted.count == 0 || count == wanted.count,
          "line {}: there {} {} column{} ({}){}, but the model takes {}{}", first.line,
          count == 1 ? "is" : "are", count, count == 1 ? "" : "s", quoted_list(found),
          !layout.kept.empty() ? " beside those of --keep"
          : index > 0          ? " beside an index with no name"
                               : "",
          wanted.count,
          count < wanted.count && layout.kept.empty() ? ""
          : top.is_header                             ? ". List those with --columns"
                                                      : ". Remove the others");
  learn_decimal_mark(rows, wanted, layout);
  return layout;
}

}  // namespace

Layout find_layout(const Samples& samples, const Wanted& wanted, const Notice& notice) {
  if (!wanted.names.empty() && wanted.has_header.value_or(true)) {
    if (std::optional<Layout> layout = layout_by_names(samples, wanted, notice)) return *layout;
  }
  return layout_in_order(samples, wanted, notice);
}

}  // namespace ferrule::csv
