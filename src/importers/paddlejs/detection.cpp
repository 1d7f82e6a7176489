// A detector's head: boxes from their offsets, and non-maximum suppression.
#include <algorithm>

#include "importers/paddlejs/operators.h"

namespace ferrule::paddlejs {
namespace {

Variable* boxes_in(Step& step, const char* slot, int64_t rank) {
  Variable* x = step.add.unsqueeze_to(step.weight(slot), rank);
  require(rank_of(x) == rank && shape_of(x).back().is(4),
          "its input \"{}\" must have {} axes, the last of size 4, but its shape is {}", slot, rank,
          shape_of(x));
  return x;
}

/// The first or second pair of each box's four numbers.
Variable* pair_in(Builder& add, Variable* boxes, int64_t which) {
  return add.slice(boxes, -1, 2 * which, 2 * which + 2);
}

Variable* halved(Builder& add, Variable* x) { return add("Mul", {x, add.real(0.5F)}); }

Variable* side_by_side(Builder& add, Builder::Inputs parts) { return add.concat(parts, -1); }

/// A box that is not normalized includes its last pixel, so its far edges lie one further.
Variable* with_far_edges_moved(Builder& add, Variable* boxes, float distance) {
  return distance == 0 ? boxes : add("Add", {boxes, add.reals({0, 0, distance, distance})});
}

/// The `count` largest values along the last axis, and their indices. Of equals the first wins.
Variables largest_of(Builder& add, Variable* x, Variable* count) {
  return add.multi("TopK", {x, count}, 2);
}

}  // namespace

Variables box_coder(Step& step) {
  Builder& add = step.add;
  Settings& settings = step.settings;
  const bool decodes =
      settings.choice("code_type", {"encode_center_size", "decode_center_size"}) == 1;
  const float extra = settings.flag("box_normalized", true) ? 0 : 1;
  const int64_t axis = settings.integer("axis", 0);
  check_attribute(axis == 0 || axis == 1, "axis", "0 or 1");
  const auto by_row = [&](Variable* x) { return add("Unsqueeze", {x, add.integers({1})}); };
  // The priors run along the result's second axis, unless "axis" puts them along its first.
  const auto per_prior = [&](const char* slot) {
    Variable* x = boxes_in(step, slot, 2);
    return decodes && axis == 1 ? by_row(x) : x;
  };
  const auto size_of = [&](Variable* boxes) {
    boxes = with_far_edges_moved(add, boxes, extra);
    return add("Sub", {pair_in(add, boxes, 1), pair_in(add, boxes, 0)});
  };

  Variable* priors = per_prior("PriorBox");
  Variable* prior_size = size_of(priors);
  Variable* prior_centre = add("Add", {pair_in(add, priors, 0), halved(add, prior_size)});
  const std::vector<float> stated = settings["variance"].reals();
  check_attribute(stated.empty() || stated.size() == 4, "variance", "four numbers");
  Variable* variances = step.has("PriorBoxVar") ? per_prior("PriorBoxVar")
                        : stated.empty()        ? add.real(1)
                                                : add.reals(stated);
  Variable* x = boxes_in(step, "TargetBox", decodes ? 3 : 2);
  if (decodes) {
    x = add("Mul", {x, variances});
    Variable* centre = add("Add", {add("Mul", {pair_in(add, x, 0), prior_size}), prior_centre});
    Variable* half = add("Mul", {add("Exp", {pair_in(add, x, 1)}), halved(add, prior_size)});
    Variable* boxes = side_by_side(add, {add("Sub", {centre, half}), add("Add", {centre, half})});
    return {with_far_edges_moved(add, boxes, -extra)};
  }
  x = by_row(x);
  Variable* centre = halved(add, add("Add", {pair_in(add, x, 0), pair_in(add, x, 1)}));
  Variable* shift = add("Div", {add("Sub", {centre, prior_centre}), prior_size});
  Variable* growth = add("Log", {add("Abs", {add("Div", {size_of(x), prior_size})})});
  return {add("Div", {side_by_side(add, {shift, growth}), variances})};
}

/// Gives a row of label, score and four edges for each detection, by label and then by score.
Variables multiclass_nms(Step& step) {
  Builder& add = step.add;
  Settings& settings = step.settings;
  if (settings.real("nms_eta", 1) < 1) {
    fail(ErrorKind::Unsupported, "its attribute \"nms_eta\" is not supported below 1");
  }
  Variable* boxes = add.fix_shape(boxes_in(step, "BBoxes", 3));
  Variable* scores = add.fix_shape(add.unsqueeze_to(step.weight("Scores"), 3));
  const Shape sizes = scores->fact.sizes();
  constexpr int64_t kMostClasses = 1 << 16;
  require(sizes.size() == 3 && sizes[0] == 1 && sizes[1] <= kMostClasses &&
              boxes->fact.sizes() == Shape{1, sizes[2], 4},
          "\"BBoxes\" must be 1 x boxes x 4 and \"Scores\" 1 x classes x boxes, but they are {} "
          "and {}",
          shape_of(boxes), shape_of(scores));
  Sizes labels = axes_from(0, sizes[1]);
  std::erase(labels, settings.integer("background_label", 0));
  check_attribute(!labels.empty(), "background_label", "-1 if there is only one class");
  const float overlap = settings.real("nms_threshold", 0.3F);
  check_attribute(overlap >= 0 && overlap <= 1, "nms_threshold", "from 0 to 1");
  const int64_t classes = std::ssize(labels);
  int64_t count = settings.integer("nms_top_k", 100);
  if (count < 0 || count > sizes[2]) count = sizes[2];

  // Each class has its own best candidates, so it is one sample of NonMaxSuppression's batch.
  Variable* most = add.integers({count});
  scores = add("Gather", {add.transpose(scores, {1, 0, 2}), add.integers(labels)});
  const Variables best = largest_of(add, scores, most);
  boxes = add("Gather", {add.reshape(boxes, {-1, 4}), best[1]});
  Variable* overlapping = with_far_edges_moved(add, add.reshape(boxes, {classes, count, 4}),
                                               settings.flag("normalized", true) ? 0 : 1);
  Variable* kept = add("NonMaxSuppression", {overlapping, best[0], most, add.reals({overlap}),
                                             add.reals({settings.real("score_threshold", 0)})});
  const Sizes column{classes, 1, count, 1};
  Variable* label = add.reshape(add.cast(add.integers(labels), DataType::Float32), {-1, 1, 1, 1});
  Variable* rows = side_by_side(
      add, {add("Expand", {label, add.integers(column)}), add.reshape(best[0], column), boxes});
  rows = add("GatherND", {rows, kept});

  const int64_t limit = settings.integer("keep_top_k", 100);
  if (limit < 0) return {rows};
  Variable* kept_scores = add("GatherND", {best[0], kept});
  most = add("Min", {add("Shape", {kept_scores}), add.integers({limit})});
  // Sorting the winners' indices restores the order by label.
  Variable* winners = largest_of(add, kept_scores, most)[1];
  winners = add.multi("TopK", {winners, most}, 2, {{"largest", int64_t{0}}})[0];
  return {add("Gather", {rows, winners})};
}

}  // namespace ferrule::paddlejs
