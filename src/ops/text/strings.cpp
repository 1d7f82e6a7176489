// StringNormalizer, StringConcat and StringSplit.
#include <algorithm>
#include <unordered_set>

#include "ops/math/types.h"
#include "ops/operator.h"
#include "ops/text/unicode.h"

namespace ferrule::ops {
namespace {

std::span<const std::string> strings_of(const Tensor& tensor) {
  return {tensor.data<std::string>(), static_cast<size_t>(tensor.size())};
}

class StringNormalizer final : public Operator {
 public:
  explicit StringNormalizer(const Node& node)
      : case_sensitive_(node.attributes.flag("is_case_sensitive")) {
    const size_t action = node.attributes.choice("case_change_action", {"NONE", "LOWER", "UPPER"});
    if (action != 0) target_ = action == 1 ? LetterCase::Lower : LetterCase::Upper;
    const std::string locale = node.attributes.text("locale", "");
    const std::string language = locale.substr(0, locale.find_first_of("_-."));
    turkic_ = language == "tr" || language == "az";
    for (const std::string& word : node.attributes.texts("stopwords")) stopwords_.insert(key(word));
  }

  void infer(Inference& rule) const override {
    require_family(rule.common_type(), kStrings);
    rule.set_type(0, DataType::String);
    Dims shape = rule.shape(0);
    require(shape.size() == 1 || (shape.size() == 2 && !differs(shape[0], 1)),
            "its input must be of shape C or 1xC, but is {}", shape);
    if (!stopwords_.empty()) shape.back() = {};
    rule.set_shape(0, std::move(shape));
  }

  void run(Call& call) const override {
    std::vector<std::string> kept;
    for (const std::string& word : strings_of(call.input(0))) {
      if (!stopwords_.empty() && stopwords_.contains(key(word))) continue;
      kept.push_back(target_ ? in_case(word, *target_, turkic_) : word);
    }
    if (kept.empty()) kept.emplace_back();
    Shape shape = call.input(0).shape();
    shape.back() = std::ssize(kept);
    std::move(kept.begin(), kept.end(),
              call.allocate(0, DataType::String, shape).data<std::string>());
  }

 private:
  std::string key(const std::string& word) const {
    return case_sensitive_ ? word : in_case(word, LetterCase::Lower, turkic_);
  }

  bool case_sensitive_;
  bool turkic_ = false;
  std::optional<LetterCase> target_;
  std::unordered_set<std::string> stopwords_;
};

class StringConcat final : public Operator {
 public:
  void infer(Inference& rule) const override {
    require_family(rule.common_type(), kStrings);
    rule.set_type(0, DataType::String);
    rule.set_shape(0, broadcast(rule.shape(0), rule.shape(1)));
  }

  void run(Call& call) const override {
    const Shape& shape = call.output(0).shape();
    const auto* a = call.input(0).data<std::string>();
    const auto* b = call.input(1).data<std::string>();
    const Ints a_strides = broadcast_strides(call.input(0).shape(), shape);
    const Ints b_strides = broadcast_strides(call.input(1).shape(), shape);
    auto* y = call.output(0).data<std::string>();
    Ints index = filled(shape.size(), 0);
    do {
      *y++ = a[offset_of(index, a_strides)] + b[offset_of(index, b_strides)];
    } while (next_index(index, shape));
  }
};

class StringSplit final : public Operator {
 public:
  explicit StringSplit(const Node& node)
      : delimiter_(node.attributes.text("delimiter", "")),
        most_splits_(node.attributes.integer("maxsplit", -1)) {}

  void infer(Inference& rule) const override {
    require_family(rule.common_type(), kStrings);
    rule.set_type(0, DataType::String);
    rule.set_type(1, DataType::Int64);
    Dims shape = rule.shape(0);
    rule.set_shape(1, shape);
    shape.emplace_back();
    rule.set_shape(0, std::move(shape));
  }

  void run(Call& call) const override {
    std::vector<Pieces> rows;
    int64_t widest = 0;
    for (const std::string& text : strings_of(call.input(0))) {
      rows.push_back(delimiter_.empty() ? split_at_spaces(text) : split_at_delimiter(text));
      widest = std::max<int64_t>(widest, std::ssize(rows.back()));
    }
    if (call.wants(1)) {
      std::transform(rows.begin(), rows.end(), call.write<int64_t>(1),
                     [](const Pieces& row) { return std::ssize(row); });
    }
    if (!call.wants(0)) return;
    Shape shape = call.input(0).shape();
    shape.push_back(widest);
    auto* y = call.allocate(0, DataType::String, shape).data<std::string>();
    for (Pieces& row : rows) {
      row.resize(widest);
      y = std::copy(row.begin(), row.end(), y);
    }
  }

 private:
  using Pieces = std::vector<std::string_view>;

  Pieces split_at_delimiter(std::string_view text) const {
    Pieces pieces;
    while (std::ssize(pieces) != most_splits_) {
      const size_t end = text.find(delimiter_);
      if (end == std::string_view::npos) break;
      pieces.push_back(text.substr(0, end));
      text.remove_prefix(end + delimiter_.size());
    }
    pieces.push_back(text);
    return pieces;
  }

  Pieces split_at_spaces(std::string_view text) const {
    Pieces pieces;
    size_t start = 0;
    bool follows_space = true;
    for (size_t i = 0; i < text.size();) {
      if (const size_t space = leading_space(text.substr(i))) {
        follows_space = true;
        i += space;
        continue;
      }
      // With no split left, the last piece runs on to the last word.
      if (follows_space && (most_splits_ < 0 || std::ssize(pieces) <= most_splits_)) {
        pieces.emplace_back();
        start = i;
      }
      follows_space = false;
      pieces.back() = text.substr(start, ++i - start);
    }
    return pieces;
  }

  std::string delimiter_;
  int64_t most_splits_;  ///< Negative for no limit.
};

const Registration kStringOperators{
    {"StringNormalizer", make<StringNormalizer>},
    {"StringConcat", make<StringConcat>},
    {"StringSplit", make<StringSplit>},
};

}  // namespace
}  // namespace ferrule::ops
