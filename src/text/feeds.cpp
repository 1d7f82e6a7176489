#include "text/feeds.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/convert.h"
#include "base/tensors.h"

namespace ferrule::text {
namespace {

int64_t count_of(const NewTokens& tokens) {
  return std::ssize(tokens.ids) / std::ssize(tokens.lengths);
}

Tensor token_ids(const ValueInfo& /*input*/, const NewTokens& tokens) {
  return int64_tensor(tokens.ids).reshaped({std::ssize(tokens.lengths), count_of(tokens)});
}

Tensor token_types(const ValueInfo& /*input*/, const NewTokens& tokens) {
  return {DataType::Int64, {std::ssize(tokens.lengths), count_of(tokens)}};
}

Tensor padding_mask(const ValueInfo& /*input*/, const NewTokens& tokens) {
  const int64_t width = std::ranges::max(tokens.lengths) + count_of(tokens);
  Tensor mask(DataType::Int64, {std::ssize(tokens.lengths), width});
  int64_t* row = mask.data<int64_t>();
  for (const int64_t length : tokens.lengths) {
    const int64_t ones = length + count_of(tokens);
    std::fill_n(row + (tokens.padding == Padding::Left ? width - ones : 0), ones, 1);
    row += width;
  }
  return mask;
}

/// A multimodal model has a position along each of several axes, which are all equal for text.
Tensor positions(const ValueInfo& input, const NewTokens& tokens) {
  const int64_t batch = std::ssize(tokens.lengths);
  const int64_t count = count_of(tokens);
  const bool has_axes = input.type.shape && input.type.shape->size() == 3;
  Tensor all(DataType::Int64, has_axes
                                  ? Shape{input.type.shape->front().size.value_or(3), batch, count}
                                  : Shape{batch, count});
  for (int64_t i = 0; i < all.size(); ++i) {
    all.data<int64_t>()[i] = tokens.lengths[i / count % batch] + i % count;
  }
  return all;
}

Tensor cache_positions(const ValueInfo& /*input*/, const NewTokens& tokens) {
  Tensor all(DataType::Int64, {count_of(tokens)});
  std::iota(all.data<int64_t>(), all.data<int64_t>() + all.size(),
            std::ranges::max(tokens.lengths));
  return all;
}

Tensor uses_cache(const ValueInfo& /*input*/, const NewTokens& tokens) {
  return Tensor::from<bool>({1}, {tokens.lengths[0] > 0});
}

Tensor kept_logits(const ValueInfo& /*input*/, const NewTokens& tokens) {
  return scalar_tensor(count_of(tokens));
}

struct Feed {
  std::string_view name;
  Tensor (*make)(const ValueInfo&, const NewTokens&);
};

constexpr std::array<Feed, 7> kFeeds{{{"input_ids", token_ids},
                                      {"token_type_ids", token_types},
                                      {"attention_mask", padding_mask},
                                      {"position_ids", positions},
                                      {"cache_position", cache_positions},
                                      {"use_cache_branch", uses_cache},
                                      {"num_logits_to_keep", kept_logits}}};

}  // namespace

bool describes_tokens(const ValueInfo& input) {
  return std::ranges::find(kFeeds, input.name, &Feed::name) != kFeeds.end();
}

Tensor feed_for(const ValueInfo& input, const NewTokens& tokens) {
  return converted(std::ranges::find(kFeeds, input.name, &Feed::name)->make(input, tokens),
                   input.type.element_type);
}

}  // namespace ferrule::text
