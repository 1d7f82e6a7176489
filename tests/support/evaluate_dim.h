// The value of a symbolic size, worked out from its text and so independently of its algebra.
#pragma once

#include <algorithm>
#include <cctype>
#include <map>
#include <string>

#include "graph/dim.h"

namespace ferrule::testing {

using SymbolValues = std::map<std::string, int64_t>;

/// Rounds toward negative infinity.
inline int64_t floored_quotient(int64_t a, int64_t b) {
  require(b != 0, "division by zero");
  return (a - (a % b + b) % b) / b;
}

class FormulaReader {
 public:
  FormulaReader(const ir::Dim& dim, const SymbolValues& values)
      : text_(to_string(dim)), values_(values) {}

  int64_t sum() {
    int64_t total = term();
    while (accept('+') || text_[position_] == '-') total += term();
    return total;
  }

 private:
  bool accept(char expected) {
    if (text_[position_] != expected) return false;
    ++position_;
    return true;
  }

  int64_t term() {
    int64_t total = accept('-') ? -factor() : factor();
    while (accept('*')) total *= factor();
    return total;
  }

  int64_t factor() {
    std::string word;
    while (std::isalnum(text_[position_]) != 0) word += text_[position_++];
    if (std::isdigit(word[0]) != 0) return std::stoll(word);
    if (!accept('(')) return values_.at(word);
    int64_t a = sum();
    while (accept(',') && accept(' ')) {
      const int64_t b = sum();
      if (word == "div") a = floored_quotient(a, b);
      if (word == "min") a = std::min(a, b);
      if (word == "max") a = std::max(a, b);
      if (word == "broadcast" && a == 1) a = b;
    }
    accept(')');
    return a;
  }

  std::string text_;
  size_t position_ = 0;
  const SymbolValues& values_;
};

/// Symbols must be made of letters and digits.
inline int64_t evaluate_dim(const ir::Dim& dim, const SymbolValues& values) {
  return FormulaReader(dim, values).sum();
}

}  // namespace ferrule::testing
