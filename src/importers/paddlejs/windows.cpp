// Convolutions and pools.
#include <algorithm>
#include <span>

#include "base/shapes.h"
#include "importers/paddlejs/operators.h"
#include "ops/nn/transposed_window.h"
#include "ops/nn/window.h"

namespace ferrule::paddlejs {
namespace {

/// Each list is in the order height, width.
struct Window {
  Sizes kernel;
  Sizes strides{1, 1};
  Sizes dilations{1, 1};
  /// Top, left, bottom, right.
  Sizes pads{0, 0, 0, 0};
  /// Whether the padding is "SAME" and has not been resolved to numbers yet.
  bool is_same = false;
  bool rounds_up = false;
  /// The axes that are declared one cell shorter than the window makes them.
  Sizes cropped;

  int64_t reach(size_t axis) const { return dilations[axis] * (kernel[axis] - 1) + 1; }
};

Sizes pair_of(Settings& settings, const char* name, int64_t fallback, int64_t least) {
  Sizes pair = settings[name].integers();
  if (pair.size() < 2) pair.assign(2, pair.empty() ? fallback : pair[0]);
  require(pair.size() == 2 && std::min(pair[0], pair[1]) >= least,
          "\"{}\" must be two numbers of at least {}", name, least);
  return pair;
}

Window read_window(Settings& settings, Sizes kernel) {
  Window window{std::move(kernel), pair_of(settings, "strides", 1, 1),
                pair_of(settings, "dilations", 1, 1)};
  const Sizes pads = settings["paddings"].integers();
  const size_t algorithm = settings.choice("padding_algorithm", {"EXPLICIT", "VALID", "SAME"});
  window.is_same = algorithm == 2;
  if (window.is_same) window.dilations = {1, 1};
  if (algorithm != 0 || pads.empty()) return window;
  require((pads.size() == 2 || pads.size() == 4) && std::ranges::min(pads) >= 0,
          "\"paddings\" must be two or four numbers of at least 0");
  window.pads = pads.size() == 2 ? Sizes{pads[0], pads[1], pads[0], pads[1]}
                                 : Sizes{pads[0], pads[2], pads[1], pads[3]};
  return window;
}

ir::Attributes attributes_of(const Window& window) {
  ir::Attributes attributes{{"kernel_shape", window.kernel}, {"strides", window.strides}};
  if (window.is_same) {
    attributes.set("auto_pad", "SAME_UPPER");
  } else {
    attributes.set("pads", window.pads);
  }
  if (window.dilations != Sizes{1, 1}) attributes.set("dilations", window.dilations);
  if (window.rounds_up) attributes.set("ceil_mode", int64_t{1});
  return attributes;
}

/// Resolves "SAME" padding to numbers, unless they depend on a free size. May fix the shape of `x`.
void settle_same_padding(Builder& add, Variable*& x, Window& window) {
  if (!window.is_same) return;
  window.rounds_up = false;
  if (!x->fact.is_concrete()) {
    bool is_constant = true;
    bool skips_cells = false;
    for (size_t axis = 0; axis < 2; ++axis) {
      is_constant &= window.strides[axis] == 1 || window.kernel[axis] == 1;
      skips_cells |= window.strides[axis] > window.kernel[axis];
    }
    if (!is_constant && !skips_cells) return;
    // Engines disagree on what ONNX's automatic padding does where it would be negative.
    if (!is_constant) x = add.fix_shape(x);
  }
  // Any size that is still free does not affect the padding.
  Sizes sides;
  for (const ir::Dim& side : std::span(shape_of(x)).last(2)) {
    sides.push_back(side.is_constant() ? side.value() : 1);
  }
  const ops::Window placed =
      ops::WindowAttributes(attributes_of(window)).place(sides, window.kernel);
  window.pads = {placed.pads_begin[0], placed.pads_begin[1], placed.pads_end[0],
                 placed.pads_end[1]};
  window.is_same = false;
}

/// The declared size of the result along the vertical (0) or the horizontal (1).
int64_t declared_side(const Step& step, size_t axis) {
  return step.declared[step.declared.size() - 2 + axis];
}

/// Adjusts the window to give the declared output shape, because Paddle.js fills that shape and
/// clips windows at the edge. Any larger mismatch is left for the caller to refuse.
void follow_declaration(const Step& step, Variable* x, Window& window) {
  const std::optional<Sizes> sizes = stated_sizes(x);
  if (!sizes || step.declared.size() < 3 || window.is_same) return;
  Window changed = window;
  changed.rounds_up = false;
  bool is_as_declared = true;
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t filled = window.pads[axis] + (*sizes)[2 + axis];
    const int64_t last_start = (declared_side(step, axis) - 1) * stride;
    const int64_t beyond = last_start + window.reach(axis) - filled - window.pads[2 + axis];
    const int64_t rounding = window.rounds_up ? stride - 1 : 0;
    is_as_declared &= beyond <= rounding && beyond > rounding - stride;
    if (beyond > 0) {
      require(last_start < filled,
              "its result is declared as {}, whose last windows lie outside its input of {}",
              Shape(step.declared), Shape(*sizes));
      changed.pads[2 + axis] += beyond;
    } else if (beyond <= -stride) {
      changed.cropped.push_back(2 + static_cast<int64_t>(axis));
    }
  }
  if (!is_as_declared) window = std::move(changed);
}

Variable* crop(Builder& add, Variable* y, const Window& window) {
  for (const int64_t axis : window.cropped) y = add.slice(y, axis, 0, -1);
  return y;
}

/// ConvTranspose's output_padding: how far the bottom and right edges are extended.
Sizes extension_of(Step& step, Variable* x, const Window& window) {
  Sizes extension = pair_of(step.settings, "output_padding", 0, 0);
  const Sizes wanted = pair_of(step.settings, "output_size", 0, 0);
  const std::optional<Sizes> sizes = stated_sizes(x);
  require(sizes || wanted[0] == 0, "\"output_size\" needs an input whose sizes are stated");
  // Start from the largest output, which is valid whenever any output_padding is.
  const Sizes most{window.strides[0] - 1, window.strides[1] - 1};
  ir::Attributes attributes = attributes_of(window);
  attributes.set("output_padding", most);
  const ir::Dims sides = sizes ? ir::to_dims(std::span(*sizes).last(2)) : ir::Dims(2);
  const ir::Dims largest =
      ops::TransposedWindowAttributes(attributes).output_sizes(sides, ir::to_dims(window.kernel));
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t target = step.declared.size() >= 3 ? declared_side(step, axis) : wanted[axis];
    if (sizes && target > 0) extension[axis] = most[axis] - (largest[axis].value() - target);
    require(extension[axis] >= 0 && extension[axis] < window.strides[axis],
            "its result's declared shape, \"output_size\" or \"output_padding\" must extend it by "
            "less than a stride, but does so by {}",
            extension[axis]);
  }
  return extension;
}

/// Pools one axis into `count` cells of uneven sizes.
Variable* pool_unevenly(Builder& add, Variable* x, const char* reduction, int64_t axis,
                        int64_t count) {
  constexpr int64_t kMostCells = 1024;
  require(count <= kMostCells, "\"ksize\" is too large for an adaptive pool");
  const int64_t size = shape_of(x)[static_cast<size_t>(axis)].value();
  Variables cells;
  for (int64_t i = 0; i < count; ++i) {
    Variable* part = add.slice(x, axis, i * size / count, ceil_div((i + 1) * size, count));
    cells.push_back(add(reduction, {part}, {{"axes", Sizes{axis}}}));
  }
  return add.concat(cells, axis);
}

/// ONNX's MaxPool indices count through the whole tensor, and Paddle's within one plane.
Variable* places_in_plane(Builder& add, Variable* places, Variable* x) {
  Variable* plane = add("ReduceProd", {add("Shape", {x}, "start", 2)});
  return add.cast(add("Mod", {places, plane}), DataType::Float32);
}

}  // namespace

Variable* image_in(Step& step, const char* slot) {
  Variable* x = step.sample(slot);
  require(rank_of(x) == 4, "its input must have four axes, but its shape is {}", shape_of(x));
  return x;
}

Variables convolution(Step& step) {
  Builder& add = step.add;
  Variable* x = image_in(step, "Input");
  Variable* filter = add.fix_shape(step.weight("Filter"));
  const Shape taps = filter->fact.sizes();
  require(taps.size() == 4, "its filter must have four axes, but its shape is {}", taps);
  Window window = read_window(step.settings, {taps[2], taps[3]});
  const ir::Dim channels = shape_of(x)[1];
  const int64_t groups = step.settings.integer(
      "groups", step.variant == "depthwise" && channels.is_constant() ? channels.value() : 1);

  const bool is_transposed = step.variant == "transposed";
  if (is_transposed && window.is_same) {
    fail(ErrorKind::Unsupported,
         "its attribute \"padding_algorithm\" of \"SAME\" is not supported");
  }
  settle_same_padding(add, x, window);
  if (!is_transposed) follow_declaration(step, x, window);
  ir::Attributes attributes = attributes_of(window);
  attributes.set("group", groups);
  if (is_transposed) attributes.set("output_padding", extension_of(step, x, window));

  Variables inputs{x, filter};
  if (step.has("Bias")) inputs.push_back(as_vector(add, step.weight("Bias")));
  Variable* y = add(is_transposed ? "ConvTranspose" : "Conv", inputs, std::move(attributes));
  return {activate_convolution(step, crop(add, y, window))};
}

Variables pool(Step& step) {
  Builder& add = step.add;
  Settings& settings = step.settings;
  Variable* x = image_in(step, "X");
  // A type that names one of Paddle.js's shaders overrides the attributes.
  const bool says_max = settings.choice("pooling_type", {"max", "avg"}) == 0;
  const bool is_max = step.variant.empty() ? says_max : step.variant == "max";
  const bool has_mask = !step.operation.mask.empty();
  const bool is_global = settings.flag("global_pooling");
  const bool is_adaptive = settings.flag("adaptive") || is_global || step.variant == "avg_adaptive";
  bool counts_padding = !settings.flag("exclusive", step.variant != "avg") && !is_max;
  const bool rounds_up = settings.flag("ceil_mode");
  settings.ignore({"ksize", "strides", "paddings", "padding_algorithm"});
  const Sizes stated = is_global ? Sizes{1, 1} : pair_of(settings, "ksize", 0, 1);

  Window window;
  if (is_adaptive) {
    if (stated == Sizes{1, 1} && !has_mask) {
      return {add(is_max ? "GlobalMaxPool" : "GlobalAveragePool", {x})};
    }
    x = add.fix_shape(x);
    const Shape sizes = x->fact.sizes();
    if (sizes[2] % stated[0] != 0 || sizes[3] % stated[1] != 0) {
      if (has_mask) {
        fail(ErrorKind::Unsupported, "\"Mask\" is not supported with uneven \"adaptive\" cells");
      }
      const char* reduction = is_max ? "ReduceMax" : "ReduceMean";
      Variable* rows = pool_unevenly(add, x, reduction, 2, stated[0]);
      return {pool_unevenly(add, rows, reduction, 3, stated[1])};
    }
    window.kernel = window.strides = {sizes[2] / stated[0], sizes[3] / stated[1]};
  } else {
    window = read_window(settings, stated);
    window.rounds_up = rounds_up;
    require(window.dilations == Sizes{1, 1}, "a pool has no \"dilations\"");
    settle_same_padding(add, x, window);
    const Sizes pads = window.pads;
    follow_declaration(step, x, window);
    if (counts_padding && window.pads != pads) {
      // The average counts the stated padding, but not the padding added to reach the declared
      // shape.
      x = add("Pad", {x, add.integers({0, 0, pads[0], pads[1], 0, 0, pads[2], pads[3]})});
      for (size_t i = 0; i < 4; ++i) window.pads[i] -= pads[i];
      counts_padding = false;
    }
    for (size_t i = 0; i < 4; ++i) {
      require(window.pads[i] < stated[i % 2], "\"paddings\" must be less than \"ksize\"");
    }
  }

  ir::Attributes attributes = attributes_of(window);
  if (counts_padding) attributes.set("count_include_pad", int64_t{1});
  Variables results =
      add.multi(is_max ? "MaxPool" : "AveragePool", {x}, has_mask ? 2 : 1, std::move(attributes));
  if (has_mask) results[1] = places_in_plane(add, results[1], x);
  for (Variable*& result : results) result = crop(add, result, window);
  return results;
}

}  // namespace ferrule::paddlejs
