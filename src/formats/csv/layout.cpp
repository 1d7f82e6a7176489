#include "formats/csv/layout.h"

#include <algorithm>
#include <numeric>

#include "base/check.h"
#include "formats/csv/header.h"
#include "formats/csv/names.h"

namespace ferrule::csv {
namespace {

using Samples = std::vector<Sample>;

bool wants_text(const Request& request) { return std::ranges::count(request.is_text, true) > 0; }

/// Everything but the columns.
Layout layout_from(const Sample& sample, const Top& top, const Notice& notice) {
  for (size_t row = 0; row <= top.row; ++row) {
    // A stray quote in a title is harmless, unless it hides the lines after it.
    const Record& line = sample.records[row];
    const bool is_harmless = row < top.row && sample.starts[row + 1].line == line.line + 1;
    require(line.fault.empty() || is_harmless, "line {}: {}", line.line, line.fault);
  }
  const Record first = top.is_header() ? as_header(sample, top.row) : sample.records[top.row];
  require(top.kind != Top::Ambiguous,
          "line {}: {} may be the header or a row. Give --header or --no-header", first.line,
          quoted_list(first.cells));
  if (top.row > 0) notice(fmt::format("the table is taken to start at line {}", first.line));
  if (top.kind == Top::ColumnNumbers) {
    notice(
        fmt::format("line {} only counts the columns, and is taken for a header. If it is a "
                    "row, give --no-header",
                    first.line));
  }
  Layout layout{.separator = sample.separator,
                .start = sample.starts[top.first_row()],
                .cells = first.cells.size()};
  if (top.is_header()) layout.header = first.cells;
  if (top.row > 0) layout.first_line = first.line;
  return layout;
}

[[noreturn]] void fail_for_kept(const Record& header, const Request& request) {
  const std::vector<std::string> missing = missing_names(header, request.kept);
  fail("line {}: there is no column {} for --keep, only {}. Name columns of the table's header",
       header.line, quoted_list(missing.empty() ? request.kept : missing),
       quoted_list(header.cells));
}

size_t only_column(const std::vector<size_t>& places, const Record& header,
                   const std::string& name) {
  require(places.size() == 1, "line {}: {} columns are called \"{}\". Rename all but one",
          header.line, places.size(), name);
  return places[0];
}

/// The positions of the kept columns in a header, without repeats.
std::vector<size_t> kept_columns(const Record& header, const Request& request) {
  const auto places = find_names(header, request.kept);
  std::vector<size_t> columns;
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i].empty()) fail_for_kept(header, request);
    const size_t column = only_column(places[i], header, request.kept[i]);
    if (std::ranges::count(columns, column) == 0) columns.push_back(column);
  }
  return columns;
}

void learn_decimal_mark(std::span<const Record> rows, const Request& request, Layout& layout) {
  // In locales that separate cells with semicolons, a point is often a thousands separator.
  layout.numbers = NumberReader(request.decimal, layout.separator == ';' ? 0 : '.');
  for (const Record& row : rows) {
    for (size_t i = 0; i < layout.columns.size(); ++i) {
      const bool is_text = i < request.is_text.size() && request.is_text[i];
      const size_t column = layout.columns[i];
      if (!is_text && column < row.cells.size()) layout.numbers.learn(row.cells[column]);
    }
  }
}

/// In a single column of text, a title, the header and the rows all look alike.
void check_text_header(const Samples& samples, const Sample& chosen, size_t row,
                       const Request& request) {
  const int64_t line = chosen.records[row].line;
  const bool follows_empty_line = line > chosen.starts[row].line;
  require(row == 0 || follows_empty_line,
          "line {}: it may be the header or a row. If the lines above are a title, give "
          "--skip-lines {}. Otherwise name the column with --columns, or give --no-header",
          line, line - 1);
  for (const Sample& other : samples) {
    if (other.separator == ' ' || row + 1 >= other.records.size()) continue;
    const Record& next = other.records[row + 1];
    require(
        &other == &chosen || next.cells.size() == 1 || !missing_names(next, request.names).empty(),
        "line {}: it may be the header or a row. If it is the header, give --skip-lines {}. If "
        "the table has one column, give a --separator that its text lacks, such as tab",
        next.line, next.line - 1);
  }
}

/// The header is the earliest line that has all the names, under any separator.
std::optional<Layout> layout_by_names(const Samples& samples, const Request& request,
                                      const Notice& notice) {
  const Sample* best = nullptr;
  size_t best_row = 0;
  for (const Sample& sample : samples) {
    const std::optional<size_t> row = find_header(sample, request.names);
    if (!row) continue;
    // A header of one cell shows no separator.
    if (&sample != &samples.back() && as_header(sample, *row).cells.size() == 1) continue;
    // Spaces also separate the words of a title and of a text.
    const bool is_prose =
        sample.separator == ' ' &&
        (best != nullptr || (*row > 0 && request.count == 1 && wants_text(request)));
    if (!is_prose &&
        (best == nullptr || sample.records[*row].line < best->records[best_row].line)) {
      best = &sample;
      best_row = *row;
    }
  }
  if (best == nullptr) return std::nullopt;

  Layout layout = layout_from(*best, {best_row, Top::Header}, notice);
  if (layout.cells == 1 && wants_text(request))
    check_text_header(samples, *best, best_row, request);
  const Record header = as_header(*best, best_row);
  const auto places = find_names(header, request.names);
  std::vector<const std::string*> claims(header.cells.size());
  for (size_t i = 0; i < places.size(); ++i) {
    const size_t column =
        layout.columns.emplace_back(only_column(places[i], header, request.names[i]));
    if (claims[column] == nullptr) claims[column] = &request.names[i];
    require(*claims[column] == request.names[i],
            R"(line {}: the column "{}" may be "{}" or "{}". Give each a column of its exact name)",
            header.line, header.cells[column], *claims[column], request.names[i]);
  }
  layout.kept = kept_columns(header, request);
  // Unnamed columns at the end are dropped, unless one is requested by its empty name.
  size_t needed = std::ranges::max(layout.columns) + 1;
  for (const size_t column : layout.kept) needed = std::max(needed, column + 1);
  while (layout.header.size() > needed && layout.header.back().empty()) layout.header.pop_back();
  layout.cells = layout.header.size();
  learn_decimal_mark(best->records_from(best_row + 1), request, layout);
  return layout;
}

/// For a model of one column, 1,5 and 1 200 may be one number or two. The header tells which.
const Sample& single_or_split(const Samples& samples, const Request& request) {
  const Sample& single = samples.back();
  const bool is_settled = request.decimal != 0 || find_top(single, request.has_header).is_header();
  for (const Sample& split : std::span(samples).first(samples.size() - 1)) {
    const Top top = find_top(split, request.has_header);
    const size_t width = as_header(split, top.row).cells.size();
    const auto fits_header = [&](const Record& row) {
      return row.cells.size() == width && !is_all_names(row);
    };
    if (top.is_header() && width > 1 &&
        std::ranges::any_of(split.records_from(top.row + 1), fits_header)) {
      return split;
    }
    if (is_settled || split.width == 1) continue;
    const Record& example = *std::ranges::find_if(
        split.records, [&](const Record& row) { return row.cells.size() == split.width; });
    fail(
        "line {}: {} may be one number or several columns, and the model takes one. If it is "
        "one number, give its decimal mark with --decimal. If not, remove the other columns",
        example.line, quoted_list(example.cells));
  }
  return single;
}

/// The first separator that gives the model enough columns, or else the one that gives the most.
const Sample& choose_sample(const Samples& samples, const Request& request) {
  if (request.count == 1 && request.matching != Request::Required) {
    const Sample& single = samples.back();
    if (wants_text(request) && !request.has_header.value_or(true)) return single;
    const auto last = std::find_if(single.records.rbegin(), single.records.rend(),
                                   [](const Record& row) { return !is_missing(row.cells[0]); });
    if (last != single.records.rend() && is_number(last->cells[0])) {
      return single_or_split(samples, request);
    }
  }
  const size_t enough = std::max({request.count, request.names.size(), size_t{2}});
  const auto found =
      std::ranges::find_if(samples, [&](const Sample& sample) { return sample.width >= enough; });
  return found != samples.end() ? *found : *std::ranges::max_element(samples, {}, &Sample::width);
}

[[noreturn]] void fail_for_names(const Record& header, const Request& request) {
  const std::vector<std::string> missing = missing_names(header, request.names);
  require(!missing.empty(),
          "line {}: it has the model's names, but the lines around it do not fit such a header. "
          "Give each row as many cells, or give --separator or --skip-lines",
          header.line);
  fail(
      "line {}: there is no column {}, only {}. Rename the columns, or list yours in the model's "
      "order with --columns{}",
      header.line, quoted_list(missing), quoted_list(header.cells),
      wants_text(request)    ? ". If that line is a row, give --no-header"
      : is_all_names(header) ? ""
                             : ". To pass over a title, give --skip-lines");
}

/// A title that has some of the names may be a damaged header, with its columns in another order.
void check_title(const Samples& samples, int64_t table_line, const Request& request) {
  for (const Sample& sample : samples) {
    for (const Record& title : sample.records) {
      if (title.line >= table_line) break;
      const auto places = find_names(title, request.names);
      for (size_t i = 0; i < places.size(); ++i) {
        require(places[i].empty(),
                "line {}: it names the column \"{}\", but its cells are not those of the rows. "
                "Make it a header with a cell for each column, or remove it",
                title.line, request.names[i]);
      }
    }
  }
}

/// Spreadsheets save empty columns beside a table.
void drop_empty_columns(std::span<const Record> rows, size_t count, Layout& layout) {
  std::vector<size_t>& columns = layout.columns;
  const auto is_empty = [&](size_t column) {
    return (layout.header.empty() || layout.header[column].empty()) &&
           std::ranges::all_of(rows, [&](const Record& row) {
             return column >= row.cells.size() || row.cells[column].empty();
           });
  };
  const auto has_spare = [&] { return columns.size() > std::max<size_t>(count, 1); };
  while (has_spare() && is_empty(columns.back())) {
    columns.pop_back();
    --layout.cells;
  }
  for (size_t i = 0; i < columns.size() && has_spare();) {
    if (is_empty(columns[i]) && (!layout.header.empty() || i == 0)) {
      layout.empty_columns.push_back(columns[i]);
      columns.erase(columns.begin() + static_cast<int64_t>(i));
    } else {
      ++i;
    }
  }
}

/// The number of leading index columns: those with no name, or named "Unnamed: 0" by pandas.
size_t index_columns(const std::vector<std::string>& header) {
  const auto is_named = [](const std::string& name) {
    return !name.empty() && !name.starts_with("Unnamed: ");
  };
  const auto named = std::ranges::find_if(header, is_named);
  return named == header.end() ? 0 : named - header.begin();
}

/// If columns are kept, the header is the line that names them.
Top top_in_order(const Sample& sample, const Request& request) {
  const Top top = find_top(sample, request.has_header);
  if (request.kept.empty()) return top;
  if (const std::optional<size_t> row = find_header(sample, request.kept))
    return {*row, Top::Header};
  fail_for_kept(as_header(sample, top.row), request);
}

/// A kept column is not fed, unless the model needs every column that there is.
void set_kept_aside(int64_t line, const Request& request, const Notice& notice, Layout& layout) {
  if (request.kept.empty()) return;
  Record header{.line = line, .cells = layout.header};
  header.cells.resize(layout.cells);
  layout.kept = kept_columns(header, request);
  const auto is_kept = [&](size_t column) { return std::ranges::count(layout.kept, column) > 0; };
  if (layout.columns.size() > request.count) {
    std::erase_if(layout.columns, is_kept);
    require(!layout.columns.empty(), "line {}: --keep leaves no column for the model", line);
  } else if (layout.columns.size() == request.count) {
    const auto fed = std::ranges::find_if(layout.columns, is_kept);
    if (fed == layout.columns.end()) return;
    notice(fmt::format("the model takes all {} columns, so the kept column \"{}\" is fed to it too",
                       request.count, layout.header[*fed]));
  }
}

Layout layout_in_order(const Samples& samples, const Request& request, const Notice& notice) {
  const Sample& sample = choose_sample(samples, request);
  if (request.matching == Request::Required ||
      (wants_text(request) && request.has_header.value_or(true))) {
    const bool is_prose = sample.separator == ' ' && request.count == 1;
    const Sample& shown = is_prose ? samples.back() : sample;
    fail_for_names(as_header(shown, find_top(shown, true).row), request);
  }
  const Top top = top_in_order(sample, request);
  const Record& first = sample.records[top.row];
  Layout layout = layout_from(sample, top, notice);
  if (request.matching == Request::IfHeader) {
    if (!top.is_header() || layout.cells < sample.width) {
      check_title(samples, sample.starts[top.first_row()].line, request);
    }
    if (top.is_header()) fail_for_names(as_header(sample, top.row), request);
  }

  const std::span<const Record> rows = sample.records_from(top.first_row());
  const size_t index = index_columns(layout.header);
  layout.columns.resize(layout.cells - index);
  std::iota(layout.columns.begin(), layout.columns.end(), index);
  drop_empty_columns(rows, request.count, layout);
  set_kept_aside(first.line, request, notice, layout);
  const size_t count = layout.columns.size();
  std::vector<std::string> found;
  for (const size_t column : layout.columns) {
    found.push_back((top.is_header() ? layout.header : first.cells)[column]);
  }
  require(request.count == 0 || count == request.count,
          "line {}: there {} {} column{} ({}){}, but the model takes {}{}", first.line,
          count == 1 ? "is" : "are", count, count == 1 ? "" : "s", quoted_list(found),
          !layout.kept.empty() ? " beside those of --keep"
          : index > 0          ? " beside an index with no name"
                               : "",
          request.count,
          count < request.count && layout.kept.empty()
              ? ". Give --skip-lines if that line is a title, or --separator if it is split wrongly"
          : top.is_header()
              ? ". List those with --columns, or give --skip-lines if that line is a title"
              : ". Remove the others");
  learn_decimal_mark(rows, request, layout);
  return layout;
}

}  // namespace

Layout find_layout(const Samples& samples, const Request& request, const Notice& notice) {
  if (!request.names.empty() && request.has_header.value_or(true)) {
    if (std::optional<Layout> layout = layout_by_names(samples, request, notice)) return *layout;
  }
  return layout_in_order(samples, request, notice);
}

}  // namespace ferrule::csv
