// Gather, GatherElements and GatherND.
#include "ops/tensor/arguments.h"
#include "ops/tensor/indexing.h"
#include "ops/tensor/movement.h"

namespace ferrule::ops {
namespace {

class Gather final : public Operator {
 public:
  explicit Gather(const Node& node) : axis_(node.attributes.integer("axis", 0)) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    require_integer_type(rule, 1, "the indices");
    Dims shape = rule.shape(0);
    const size_t axis = normalize_axis(axis_, shape.size());
    const auto place = shape.erase(shape.begin() + static_cast<int64_t>(axis));
    shape.insert(place, rule.shape(1).begin(), rule.shape(1).end());
    rule.set_shape(0, std::move(shape));
    if (rule.wants(0) && trackable_shape(rule.output(0))) track(rule, axis);
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const size_t axis = normalize_axis(axis_, x.rank());
    const int64_t outer = product(x.shape(), 0, axis);
    const int64_t size = x.shape()[axis];
    const int64_t inner = product(x.shape(), axis + 1, x.rank());
    const int64_t count = call.input(1).size();
    const auto* indices = call.read<int64_t>(1);
    const RunCopier copy(x, call.output(0), inner);
    for (int64_t block = 0; block < outer; ++block) {
      for (int64_t i = 0; i < count; ++i) {
        copy((block * size + normalize_index(indices[i], size)) * inner,
             (block * count + i) * inner);
      }
    }
  }

 private:
  static void track(Inference& rule, size_t axis) {
    const std::optional<Shape> shape = trackable_shape(rule.fact(0));
    const std::optional<Dims> data = rule.tracked_elements(0);
    if (!shape || !data) return;
    const std::optional<Dims> indices = rule.tracked_elements(1);
    if (!indices) return;
    const int64_t size = (*shape)[axis];
    const int64_t inner = product(*shape, axis + 1, shape->size());
    if (inner == 0 || indices->empty()) return;
    Dims elements;
    for (int64_t block = 0; block < product(*shape, 0, axis); ++block) {
      for (const Dim& index : *indices) {
        if (!index.is_constant()) return;
        const auto run =
            data->begin() + (block * size + normalize_index(index.value(), size)) * inner;
        elements.insert(elements.end(), run, run + inner);
      }
    }
    rule.set_elements(0, std::move(elements));
  }

  int64_t axis_;
};

void gather_slices(Call& call, std::span<const int64_t> offsets, int64_t length) {
  const RunCopier copy(call.input(0), call.output(0), length);
  for (int64_t i = 0; i < std::ssize(offsets); ++i) copy(offsets[i], i * length);
}

class GatherElements final : public Operator {
 public:
  explicit GatherElements(const Node& node) : axis_(node.attributes.integer("axis", 0)) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    rule.set_shape(0, rule.shape(1));
    check_element_indices(rule, axis_);
  }

  void run(Call& call) const override { gather_slices(call, element_offsets(call, axis_), 1); }

 private:
  int64_t axis_;
};

class GatherND final : public Operator {
 public:
  explicit GatherND(const Node& node) : batch_axes_(node.attributes.integer("batch_dims", 0)) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    if (auto shape = tuple_slices_shape(rule, batch_axes_)) rule.set_shape(0, std::move(*shape));
  }

  void run(Call& call) const override {
    const TupleSlices slices = tuple_slices(call, batch_axes_);
    gather_slices(call, slices.offsets, slices.length);
  }

 private:
  int64_t batch_axes_;
};

const Registration kGatherOperators{
    {"Gather", make<Gather>},
    {"GatherElements", make<GatherElements>},
    {"GatherND", make<GatherND>},
};

}  // namespace
}  // namespace ferrule::ops
