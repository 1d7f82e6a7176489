// Operators that only rearrange values.
#include <algorithm>

#include "base/shapes.h"
#include "importers/paddlejs/operators.h"

namespace ferrule::paddlejs {
namespace {

/// The operands of a concatenation. The first generation puts each in a slot of its own.
Variables parts_of(Step& step) {
  Variables parts;
  for (const char* slot : {"X", "Y", "Z", "M"}) {
    for (Variable* part : step.samples(slot)) parts.push_back(part);
  }
  require(!parts.empty(), "its input \"X\" names no variable");
  return parts;
}

/// Whether `target` turns a tensor of shape `from` into one of shape `to`, of as many elements.
bool leads_to(const Sizes& target, const Sizes& from, const Sizes& to) {
  if (target.size() != to.size() || std::ranges::count(target, -1) > 1) return false;
  for (size_t i = 0; i < to.size(); ++i) {
    const int64_t size = target[i] == 0 && i < from.size() ? from[i] : target[i];
    if (size != -1 && size != to[i]) return false;
  }
  return true;
}

}  // namespace

Variables reshape(Step& step) {
  Variable* x = step.sample();
  const Sizes target = step.settings.either("shape", "new_shape").integers();
  const std::optional<Sizes> from = stated_sizes(x);
  Sizes declared = step.declared;
  if (from && !declared.empty() && element_count(*from) == element_count(declared)) {
    const bool lacks_batch =
        target.empty() ? declared.size() < 4 : target.size() == declared.size() + 1;
    if (step.drops_batch && lacks_batch) declared.insert(declared.begin(), 1);
    // If the converter removed the input that gave the sizes, the attribute is only a placeholder.
    if (!leads_to(target, *from, declared))
      return {step.add.reshape_if_needed(step.add.fix_shape(x), declared)};
  }
  require(!target.empty(),
          "it has no \"shape\", and its input of {} does not fill the declared one", shape_of(x));
  return {step.add.reshape_if_needed(x, target)};
}

Variables transpose(Step& step) {
  Variable* x = step.sample();
  Sizes order = step.settings.either("axis", "perm").integers();
  // The converter keeps only the last four sizes of a shape, as in a channel shuffle.
  if (rank_of(x) == 4 && order.size() == 5 && order[0] == 0) x = step.add.unsqueeze_to(x, 5);
  require(std::ssize(order) == rank_of(x), "\"axis\" must list each axis of {}", shape_of(x));
  for (int64_t& axis : order) axis = axis_of(x, axis);
  return {step.add.transpose(x, order)};
}

Variables concat(Step& step) {
  const Variables parts = parts_of(step);
  return {step.add.concat(parts, axis_of(parts[0], step.settings.integer("axis", 0)))};
}

Variables connect(Step& step) {
  Variables parts = parts_of(step);
  for (Variable*& part : parts) part = as_vector(step.add, part);
  Variable* joined = step.add.concat(parts, 0);
  // The converter folds the result into a matrix, to fit a texture.
  return {step.declared.size() == 2 ? step.add.reshape(joined, step.declared) : joined};
}

Variables split(Step& step) {
  Variable* x = step.sample();
  const int64_t axis = axis_of(x, step.settings.integer("axis", 0));
  const int64_t equal_parts = step.settings.integer("num", 0);
  Sizes sections = step.settings["sections"].integers();
  const size_t count = step.operation.results.size();
  const int64_t stated = equal_parts > 0 ? equal_parts : std::ssize(sections);
  require(stated == static_cast<int64_t>(count),
          "\"num\" or \"sections\" asks for {} parts, but it names {}", stated, count);
  if (equal_parts > 0) return step.add.multi("Split", {x}, count, {{"axis", axis}});

  if (const auto rest = std::ranges::find(sections, -1); rest != sections.end()) {
    if (!shape_of(x)[static_cast<size_t>(axis)].is_constant()) x = step.add.fix_shape(x);
    int64_t left = shape_of(x)[static_cast<size_t>(axis)].value();
    for (const int64_t size : sections) left -= std::max<int64_t>(size, 0);
    *rest = left;
  }
  return step.add.multi("Split", {x, step.add.integers(sections)}, count, {{"axis", axis}});
}

Variables squeeze(Step& step) {
  Variable* x = step.sample();
  Sizes named = step.settings["axes"].integers();
  for (int64_t& axis : named) axis = axis_of(x, axis);
  const std::optional<Sizes> sizes = stated_sizes(x);
  // Paddle ignores a listed axis whose size is not 1.
  Sizes axes;
  for (size_t axis = 0; axis < shape_of(x).size(); ++axis) {
    const ir::Dim size = sizes ? (*sizes)[axis] : shape_of(x)[axis];
    const bool is_named = std::ranges::count(named, static_cast<int64_t>(axis)) > 0;
    if (named.empty() ? size.is(1) : is_named && !differs(size, 1)) {
      axes.push_back(static_cast<int64_t>(axis));
    }
  }
  return {axes.empty() ? x : step.add("Squeeze", {x, step.add.integers(axes)})};
}

Variables unsqueeze(Step& step) {
  Variable* x = step.sample();
  const Sizes axes = step.settings["axes"].integers();
  require(axes.size() <= 8, "\"axes\" is too long");
  // Paddle inserts the axes one after another, whereas ONNX's refer to the final shape.
  for (const int64_t axis : axes) x = step.add("Unsqueeze", {x, step.add.integers({axis})});
  return {x};
}

Variables flatten(Step& step) {
  Variable* x = step.sample();
  const auto first = static_cast<size_t>(axis_of(x, step.settings.integer("start_axis", 1)));
  const auto last = static_cast<size_t>(axis_of(x, step.settings.integer("stop_axis", 1)));
  require(first <= last, "\"start_axis\" comes after \"stop_axis\"");
  if (!ir::product(shape_of(x), last + 1).is_constant()) x = step.add.fix_shape(x);
  Sizes target(first, 0);
  target.push_back(-1);
  for (size_t axis = last + 1; axis < shape_of(x).size(); ++axis) {
    target.push_back(shape_of(x)[axis].value());
  }
  return {step.add.reshape_if_needed(x, target)};
}

Variables flatten_to_matrix(Step& step) {
  return {step.add("Flatten", {step.sample()}, "axis", step.settings.integer("axis", 1))};
}

Variables shuffle_channel(Step& step) {
  Builder& add = step.add;
  Variable* x = image_in(step, "X");
  if (!shape_of(x)[1].is_constant()) x = add.fix_shape(x);
  const int64_t channels = shape_of(x)[1].value();
  const int64_t groups = step.settings.integer("group", 2);
  check_attribute(groups > 0 && channels % groups == 0, "group", "a divisor of the channels", x);
  Variable* y = add.transpose(add.reshape(x, {0, groups, channels / groups, -1}), {0, 2, 1, 3});
  return {add("Reshape", {y, add("Shape", {x})})};
}

/// For the operators that change only how WebGL stores a tensor in a texture.
Variables same_values(Step& step) { return {step.sample(step.has("Input") ? "Input" : "X")}; }

/// Keeps the shape, and moves the values so that reading them as NHWC gives the input's NCHW order.
Variables interleave_channels(Step& step) {
  Builder& add = step.add;
  Variable* x = add.fix_shape(image_in(step, "X"));
  const Shape sizes = x->fact.sizes();
  return {add.transpose(add.reshape(x, {sizes[0], sizes[2], sizes[3], sizes[1]}), {0, 3, 1, 2})};
}

Variables slice(Step& step) {
  Builder& add = step.add;
  Settings& settings = step.settings;
  settings.ignore({"infer_flags"});
  Variables inputs{step.sample(step.has("Input") ? "Input" : "X")};
  for (const char* name : {"starts", "ends", "axes"}) {
    require(!settings[name].is_null(), "it has no \"{}\"", name);
    inputs.push_back(add.integers(settings[name].integers()));
  }
  Variable* y = add("Slice", inputs);
  const Sizes dropped = settings["decrease_axis"].integers();
  return {dropped.empty() ? y : add("Squeeze", {y, add.integers(dropped)})};
}

Variables stack(Step& step) {
  Variables parts = parts_of(step);
  const int64_t axis = step.settings.integer("axis", 0);
  for (Variable*& part : parts) part = step.add("Unsqueeze", {part, step.add.integers({axis})});
  return {step.add.concat(parts, axis)};
}

Variables pad(Step& step) {
  Settings& settings = step.settings;
  Variable* x = step.sample();
  const Sizes stated = settings["paddings"].integers();
  require(stated.size() == 6, "\"paddings\" must be six numbers");
  // Paddle's paddings are (before, after) pairs, starting from the last axis.
  const size_t rank = shape_of(x).size();
  Sizes pads(2 * rank, 0);
  for (size_t i = 0; i < stated.size(); ++i) {
    if (stated[i] == 0) continue;
    require(i / 2 < rank, "\"paddings\" has more axes than its input of {}", shape_of(x));
    pads[i % 2 * rank + rank - 1 - i / 2] = stated[i];
  }
  constexpr const char* kModes[] = {"constant", "reflect", "edge"};
  const char* mode = kModes[settings.choice("mode", {"constant", "reflect", "replicate"})];
  Variable* sizes = step.add.integers(pads);
  return {step.add("Pad", {x, sizes, step.add.real(settings.real("value", 0))}, {{"mode", mode}})};
}

}  // namespace ferrule::paddlejs
