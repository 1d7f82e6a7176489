#include "formats/csv/records.h"

#include <csv.h>

#include <algorithm>
#include <exception>

#include "base/check.h"

namespace ferrule::csv {
namespace {

/// On Windows, Python's csv module ends lines with CR CR LF unless newline="" is given.
size_t line_end_size(std::string_view text) {
  return text.starts_with("\r\r\n") ? 3 : text.starts_with("\r\n") ? 2 : 1;
}

/// Collects what libcsv reports about one record.
struct RecordBuilder {
  Record& record;
  bool merges_separators;
  size_t count = 0;
  bool is_quoted = false;
  bool is_done = false;
  /// An exception must not pass through C code.
  std::exception_ptr failure = nullptr;

  void add(std::string_view cell) {
    if (count == 0) record.starts_with_quote = is_quoted;
    if (count == record.cells.size()) record.cells.emplace_back();
    record.cells[count++] = cell;
  }

  static void on_cell(void* data, size_t size, void* self) {
    auto& builder = *static_cast<RecordBuilder*>(self);
    const std::string_view cell(static_cast<const char*>(data), size);
    if (builder.merges_separators && !builder.is_quoted && cell.empty()) return;
    try {
      builder.add(builder.is_quoted ? cell : trimmed(cell));
    } catch (...) {
      builder.failure = std::current_exception();
    }
  }

  static void on_end(int /*terminator*/, void* self) {
    static_cast<RecordBuilder*>(self)->is_done = true;
  }

  /// False if text follows a closing quote.
  bool parse(csv_parser& parser, std::string_view text) {
    // Strict mode would also refuse a quote inside an unquoted cell, as in 5" disk.
    const bool opens_quote = text.find('"') == text.find_first_not_of(" \t");
    const bool is_strict = parser.quoted != 0 || opens_quote;
    csv_set_opts(&parser, is_strict ? CSV_STRICT | CSV_REPALL_NL : CSV_REPALL_NL);
    const size_t used = csv_parse(&parser, text.data(), text.size(), on_cell, on_end, this);
    if (failure) std::rethrow_exception(failure);
    if (used < text.size() && csv_error(&parser) != CSV_EPARSE) {
      fail(ErrorKind::Limit, "line {}: there is not enough memory for the row", record.line);
    }
    is_quoted = parser.quoted != 0;
    return used == text.size();
  }
};

void free_parser(csv_parser* parser) {
  csv_free(parser);
  std::default_delete<csv_parser>()(parser);
}

std::string written_cell(std::string_view text, bool may_be_formula) {
  std::string cell = may_be_formula ? "'" : "";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  const bool is_plain = !text.empty() && trimmed(text) == text &&
                        text.find_first_of(",;\t\"\r\n") == std::string::npos;
  return is_plain ? cell : '"' + cell + '"';
}

}  // namespace

size_t Record::filled() const {
  return std::ranges::count_if(cells, [](const std::string& cell) { return !cell.empty(); });
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpaces[] = {" ", "\t", "\u00A0", "\u202F", "\u200B", "\uFEFF"};
  const auto is_plain = [](char c) { return c > ' ' && c < '\x7F'; };
  for (size_t size = 0; size != text.size() && !text.empty();) {
    if (is_plain(text.front()) && is_plain(text.back())) break;
    size = text.size();
    for (const std::string_view space : kSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

RecordReader::RecordReader(char separator)
    : separator_(separator), parser_(new csv_parser, free_parser) {
  csv_init(parser_.get(), 0);
  csv_set_delim(parser_.get(), separator);
  // libcsv grows its buffer in steps of this size.
  csv_set_blk_size(parser_.get(), size_t{1} << 16);
}

bool RecordReader::read(std::string_view text, bool is_whole, Cursor& cursor, Record& record) {
  if (cursor.at == text.size()) return false;
  csv_fini(parser_.get(), nullptr, nullptr, nullptr);  // Forgets any unfinished record.
  record.line = cursor.line;
  record.fault = {};
  RecordBuilder builder{record, separator_ == ' '};
  Cursor next = cursor;
  // libcsv reports neither line numbers nor which cells were quoted, so it is given the text up to
  // one separator or line end at a time.
  while (!builder.is_done) {
    const std::string_view rest = text.substr(next.at);
    const size_t size = std::ranges::find_if(rest,
                                             [&](char c) {
                                               return c == '\n' || c == '\r' ||
                                                      (c == separator_ && record.fault.empty());
                                             }) -
                        rest.begin();
    const std::string_view piece = rest.substr(0, size);
    const std::string_view end = rest.substr(size);
    // Carriage returns at the very end may yet be followed by a line feed.
    if (!is_whole && std::string_view("\r\r").starts_with(end)) return false;
    if (!record.fault.empty()) {
      // A damaged record ends with its line, and its last cell is the raw text.
      builder.add(piece);
      builder.is_done = true;
    } else if (!builder.parse(*parser_, piece)) {
      record.fault = "text follows a closing quote. Within quotes, write a quote twice";
      continue;
    } else if (end.starts_with(separator_)) {
      builder.parse(*parser_, end.substr(0, 1));
      next.at += size + 1;
      continue;
    } else {
      builder.parse(*parser_, end.empty() ? "\n" : end.substr(line_end_size(end) - 1, 1));
      if (end.empty() && !builder.is_done) {
        record.fault = "a quote is opened and never closed";
        builder.add(text.substr(cursor.at));
        builder.is_done = true;
      }
    }
    next = {std::min(text.size(), next.at + size + line_end_size(end)), next.line + 1};
  }
  if (builder.count == 0) builder.add("");
  record.cells.resize(builder.count);
  cursor = next;
  return true;
}

void skip_line(std::string_view text, Cursor& cursor) {
  const size_t end = std::min(text.find_first_of("\r\n", cursor.at), text.size());
  cursor = {std::min(text.size(), end + line_end_size(text.substr(end))), cursor.line + 1};
}

std::vector<std::string> split_names(std::string_view list) {
  Cursor start;
  Record record;
  RecordReader(',').read(list, /*is_whole=*/true, start, record);
  return record.cells;
}

std::string as_cell(std::string_view text) {
  const std::string_view bare = trimmed(text);
  const bool is_signed_number =
      bare.size() > 1 && bare.find_first_not_of("0123456789.", 1) == std::string_view::npos;
  const bool may_be_formula =
      !bare.empty() && (std::string_view("=@\r").find(bare[0]) != std::string_view::npos ||
                        ((bare[0] == '+' || bare[0] == '-') && !is_signed_number));
  return written_cell(text, may_be_formula);
}

std::string as_copied_cell(std::string_view text) {
  if (text.empty()) return "";
  const std::string_view bare = trimmed(text);
  const bool may_call =
      bare.find_first_of("+-@\r") == 0 && bare.find_first_of("(|!") != std::string_view::npos;
  return written_cell(text, bare.starts_with('=') || may_call);
}

}  // namespace ferrule::csv
