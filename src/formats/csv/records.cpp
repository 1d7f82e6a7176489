#include "formats/csv/records.h"

#include <algorithm>

namespace ferrule::csv {
namespace {

/// Python's csv module ends lines with CR CR LF on Windows, unless its file is opened for it.
size_t line_end_size(std::string_view text) {
  return text.starts_with("\r\r\n") ? 3 : text.starts_with("\r\n") ? 2 : 1;
}

/// Reads from after an opening quote to after the closing one. False if there is none.
bool read_quoted(std::string_view text, Cursor& cursor, std::string& cell) {
  for (size_t& at = cursor.at; at < text.size(); ++at) {
    if (text[at] == '"' && text.substr(++at, 1) != "\"") return true;
    if (line_end_size(text.substr(at)) > 1) continue;
    cursor.line += text[at] == '\n' || text[at] == '\r' ? 1 : 0;
    cell += text[at];
  }
  return false;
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

bool read_record(std::string_view text, bool is_whole, char separator, Cursor& cursor,
                 Record& record) {
  if (cursor.at == text.size()) return false;
  Cursor next = cursor;
  size_t& at = next.at;
  const auto ends_line = [&] { return at == text.size() || text[at] == '\n' || text[at] == '\r'; };
  const auto skip_spaces = [&] {
    while (at < text.size() && text[at] == ' ') ++at;
  };
  record.line = cursor.line;
  record.fault = {};
  size_t count = 0;
  for (bool has_more = true; has_more; at += has_more ? 1 : 0) {
    if (count == record.cells.size()) record.cells.emplace_back();
    std::string& cell = record.cells[count++];
    cell.clear();
    skip_spaces();
    const bool is_quoted = at < text.size() && text[at] == '"';
    if (count == 1) record.starts_with_quote = is_quoted;
    if (is_quoted) {
      ++at;
      if (!read_quoted(text, next, cell)) record.fault = "a quote is opened and never closed";
    }
    const size_t start = at;
    while (!ends_line() && text[at] != separator) ++at;
    const std::string_view rest = trimmed(text.substr(start, at - start));
    if (is_quoted && !rest.empty()) {
      record.fault = "text follows a closing quote. Within quotes, write a quote twice";
    }
    cell += rest;
    has_more = !ends_line();
  }
  // Carriage returns at the very end may yet be followed by a line feed.
  if (!is_whole && std::string_view("\r\r").starts_with(text.substr(at))) return false;
  record.cells.resize(count);
  at = std::min(text.size(), at + line_end_size(text.substr(at)));
  cursor = {at, next.line + 1};
  return true;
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
