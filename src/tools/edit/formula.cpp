#include "tools/edit/formula.h"

#include <cctype>
#include <charconv>

#include "base/check.h"
#include "base/limits.h"

namespace ferrule::tools {
namespace {

class FormulaParser {
 public:
  explicit FormulaParser(std::string_view text) : text_(text), rest_(text) {}

  Formula whole() {
    Formula result = formula(0);
    skip_spaces();
    if (!rest_.empty()) expected("the end");
    return result;
  }

 private:
  Formula formula(int depth) {
    if (depth > limits::kNesting) expected("less nesting");
    skip_spaces();
    if (!rest_.empty() && !starts_word()) return {.number = number()};
    Formula result{.op_type = word()};
    if (take("=")) {
      result.name = std::exchange(result.op_type, word());
      if (!take("(")) expected("\"(\"");
    } else if (!take("(")) {
      return {.name = result.op_type};
    }
    for (bool is_open = !take(")"); is_open;) {
      result.has_more_inputs = take("...");
      if (!result.has_more_inputs) result.inputs.push_back(formula(depth + 1));
      is_open = !take(")");
      if (is_open && (result.has_more_inputs || !take(","))) expected(R"x("," or ")")x");
    }
    return result;
  }

  bool starts_word() const {
    return std::isalpha(static_cast<unsigned char>(rest_[0])) != 0 || rest_[0] == '_';
  }

  std::string word() {
    skip_spaces();
    if (rest_.empty() || !starts_word()) expected("a name");
    size_t size = 0;
    while (size < rest_.size() &&
           (std::isalnum(static_cast<unsigned char>(rest_[size])) != 0 ||
            std::string_view("_.:").find(rest_[size]) != std::string::npos)) {
      ++size;
    }
    return std::string(std::exchange(rest_, rest_.substr(size)).substr(0, size));
  }

  double number() {
    double value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) expected("a name or a number");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view mark) {
    skip_spaces();
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(mark.size());
    return true;
  }

  [[noreturn]] void expected(std::string_view what) const {
    fail(R"x("{}" needs {} at character {}. Write it like "Mul(x, Sigmoid(x))")x", text_, what,
         text_.size() - rest_.size() + 1);
  }

  std::string_view text_;
  std::string_view rest_;
};

}  // namespace

Formula parse_formula(std::string_view text) { return FormulaParser(text).whole(); }

}  // namespace ferrule::tools
