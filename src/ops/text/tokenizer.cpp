// com.microsoft's Tokenizer, with which scikit-learn's text vectorisers start.
#include <re2/re2.h>

#include <algorithm>

#include "ops/math/types.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

bool starts_character(char byte) { return (static_cast<uint8_t>(byte) & 0xC0U) != 0x80U; }

size_t next_character(std::string_view text, size_t at) {
  do {
    ++at;
  } while (at < text.size() && !starts_character(text[at]));
  return at;
}

class Tokenizer final : public Operator {
 public:
  explicit Tokenizer(const Node& node)
      : marks_(node.attributes.flag("mark")),
        shortest_(node.attributes.integer("mincharnum")),
        padding_(node.attributes.text("pad_value")) {
    std::vector<std::string> patterns = node.attributes.texts("separators");
    require(patterns.empty() == node.attributes.has("tokenexp"),
            "it needs either separators or tokenexp");
    require(shortest_ > 0, "its mincharnum must be positive, but is {}", shortest_);
    splits_ = !patterns.empty() && patterns != std::vector<std::string>{""};
    // If the only separator is empty, or the pattern is a dot, each character is a token.
    if (!splits_) patterns = {node.attributes.text("tokenexp", ".")};
    if (!splits_ && patterns[0] == ".") patterns = {"(?s)."};
    RE2::Options options(RE2::Quiet);
    options.set_longest_match(true);
    for (const std::string& pattern : patterns) {
      const RE2& compiled = *patterns_.emplace_back(std::make_unique<RE2>(pattern, options));
      require(compiled.ok(), "\"{}\" is not a pattern: {}", pattern, compiled.error());
    }
  }

  void infer(Inference& rule) const override {
    require_family(rule.type(0), kStrings);
    rule.set_type(0, DataType::String);
    Dims shape = rule.shape(0);
    shape.emplace_back();
    rule.set_shape(0, std::move(shape));
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    std::vector<Tokens> rows;
    size_t width = 0;
    for (int64_t i = 0; i < x.size(); ++i) {
      width = std::max(width, rows.emplace_back(tokens_of(x.data<std::string>()[i])).size());
    }
    Shape shape = x.shape();
    shape.push_back(static_cast<int64_t>(width));
    auto* y = call.allocate(0, DataType::String, shape).data<std::string>();
    for (const Tokens& row : rows) {
      y = std::fill_n(std::ranges::copy(row, y).out, width - row.size(), padding_);
    }
  }

 private:
  using Tokens = std::vector<std::string_view>;

  Tokens tokens_of(std::string_view text) const {
    Tokens tokens{text};
    for (const auto& pattern : patterns_) {
      for (const std::string_view part : std::exchange(tokens, {})) cut(part, *pattern, tokens);
    }
    if (marks_) {
      tokens.insert(tokens.begin(), "\x02");
      tokens.emplace_back("\x03");
    }
    return tokens;
  }

  /// Appends to `tokens` the pattern's matches or, when splitting, the text between them.
  void cut(std::string_view text, const RE2& pattern, Tokens& tokens) const {
    const auto keep = [&](size_t first, size_t last) {
      const std::string_view token = text.substr(first, last - first);
      if (std::ranges::count_if(token, starts_character) >= shortest_) tokens.push_back(token);
    };
    size_t rest = 0;
    re2::StringPiece match;
    for (size_t at = 0;
         at < text.size() &&
         pattern.Match({text.data(), text.size()}, at, text.size(), RE2::UNANCHORED, &match, 1);) {
      const size_t first = match.data() - text.data();
      if (match.empty()) {
        at = next_character(text, first);
        continue;
      }
      at = first + match.size();
      splits_ ? keep(std::exchange(rest, at), first) : keep(first, at);
    }
    if (splits_) keep(rest, text.size());
  }

  bool marks_;
  int64_t shortest_;
  std::string padding_;
  bool splits_;
  std::vector<std::unique_ptr<RE2>> patterns_;
};

const Registration kTokenizerOperators{{"Tokenizer", make<Tokenizer>, kNoTraits, kMicrosoftDomain}};

}  // namespace
}  // namespace ferrule::ops
