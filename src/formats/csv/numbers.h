// Numbers as people write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ferrule::csv {

/// An empty cell, or one of the usual words for that.
bool is_missing(std::string_view cell);

/// Whether it is a number with either decimal mark.
bool is_number(std::string_view cell);

/// Reads the numbers of one table, which all have the same decimal mark.
class NumberReader {
 public:
  /// `mark` is a point, a comma, or 0 if the numbers must show it. Until they do, `likely` is taken
  /// for a number such as 1.234; if that is 0 or another mark, such a number is an error.
  NumberReader(char mark, char likely) : mark_(mark), likely_(likely) {}

  /// Takes the decimal mark from a cell that can be read in only one way.
  void learn(std::string_view cell);

  /// NaN if it is missing. These throw for what is no such number, and the errors quote the cell.
  double real(std::string_view cell);
  int64_t integer(std::string_view cell);

 private:
  /// As from_chars takes it.
  const std::string& plain(std::string_view cell);

  char mark_;
  char likely_;
  std::string plain_;
};

}  // namespace ferrule::csv
