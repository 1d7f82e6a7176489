// Parsing numbers in any locale's notation.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ferrule::csv {

/// Whether the cell is empty, or a usual word for a missing value such as NA.
bool is_missing(std::string_view cell);

/// Whether the cell is a number with either decimal mark.
bool is_number(std::string_view cell);

/// Reads the numbers of one table, which all have the same decimal mark.
class NumberReader {
 public:
  /// `mark` is the decimal point or comma, or 0 to learn it from the numbers. Until it is known, a
  /// number such as 1.234 is an error unless its mark is `likely`.
  NumberReader(char mark, char likely) : mark_(mark), likely_(likely) {}

  /// Takes the decimal mark from a cell that can be read in only one way.
  void learn(std::string_view cell);

  /// These throw an error that quotes the cell if it is not such a number. A missing real is NaN.
  double real(std::string_view cell);
  int64_t integer(std::string_view cell);

 private:
  /// The number in C notation.
  const std::string& normalized(std::string_view cell);

  char mark_;
  char likely_;
  std::string buffer_;
};

}  // namespace ferrule::csv
