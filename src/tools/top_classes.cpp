#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/convert.h"
#include "base/data_type.h"
#include "ferrule/tools.h"
#include "vision/decode/labels.h"

namespace ferrule {

std::vector<RankedClass> top_classes(const Engine& engine, const Value& output, int count,
                                     std::vector<std::string> labels) {
  if (!output.is_tensor() ||
      !(is_floating(output.tensor().type()) || is_integer(output.tensor().type())))
    return {};
  const Tensor doubles = converted(output.tensor(), DataType::Float64);
  const std::span scores(doubles.data<double>(), doubles.size());
  if (count <= 0 || scores.size() < 2 || std::ranges::count(doubles.shape(), doubles.size()) == 0 ||
      !std::ranges::all_of(scores, [](double score) { return score < HUGE_VAL; })) {
    return {};
  }
  if (labels.empty()) labels = vision::labels_in(engine.metadata());
  // If there are several outputs, only those with one score for each label count as class scores.
  if (!labels.empty() && labels.size() != scores.size() && engine.outputs().size() > 1) return {};
  vision::check_label_count(labels, doubles.size());

  const auto [least, most] = std::ranges::minmax(scores);
  double total = 0;
  for (const double score : scores) total += std::exp(score - most);
  std::vector<int64_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return scores[i]; });
  order.resize(std::min<size_t>(order.size(), count));
  std::vector<RankedClass> best;
  for (const int64_t i : order) {
    best.push_back({i, vision::label_of(labels, i), scores[i],
                    least >= 0 && most <= 1 ? scores[i] : std::exp(scores[i] - most) / total});
  }
  return best;
}

}  // namespace ferrule
