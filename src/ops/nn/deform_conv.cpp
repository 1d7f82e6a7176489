#include "ops/nn/convolution.h"
#include "ops/nn/stencil.h"

namespace ferrule::ops {
namespace {

class DeformConv final : public Convolution {
 public:
  explicit DeformConv(const Node& node)
      : Convolution(node, /*bias_input=*/3),
        offset_groups_(count_attribute(node, "offset_group", 1)) {}

  void infer(Inference& rule) const override {
    Convolution::infer(rule);
    check_groups(rule.shape(0)[1], offset_groups_);
    Dims expected = *rule.output(0).shape;
    const Dim taps = ir::product(rule.shape(1), 2) * offset_groups_;
    expected[1] = taps;
    if (rule.has(kMask)) expect_shape(rule.shape(kMask), "the mask", expected);
    expected[1] = taps * (std::ssize(expected) - 2);
    require(!expected[1].is_unknown() || !ir::to_shape(rule.shape(1)), "the kernel is too large");
    expect_shape(rule.shape(kOffsets), "the offsets", expected);
  }

  void run(Call& call) const override {
    dispatch_real(call.input(0).type(), [&]<class T>() { run_as<T>(call); });
  }

 private:
  static constexpr size_t kOffsets = 2;
  static constexpr size_t kMask = 4;

  static void add_linear_axis(Stencil& stencil, int64_t size, double position) {
    const int64_t low = floor_index(position);
    const double fraction = position - std::floor(position);
    std::array<Stencil::Tap, 2> taps{};
    size_t count = 0;
    if (low >= 0 && low < size) taps[count++] = {low, 1 - fraction};
    if (low >= -1 && low < size - 1) taps[count++] = {low + 1, fraction};
    stencil.add_axis(size, {taps.data(), count});
  }

  template <class T>
  void run_as(Call& call) const {
    const Window placed = window(call);
    const auto rank = static_cast<int64_t>(placed.rank());
    const Shape& shape = call.input(0).shape();
    const int64_t in_plane = plane_size(shape);
    const int64_t out_plane = element_count(placed.output);
    const int64_t taps = element_count(placed.kernel);
    const int64_t per_group = shape[1] / offset_groups_;
    const Ints out_strides = strides_of(placed.output);
    const Ints tap_strides = strides_of(placed.kernel);
    const T* x = call.read<T>(0);
    const T* offsets = call.read<T>(kOffsets);
    const T* mask = call.has(kMask) ? call.read<T>(kMask) : nullptr;
    Stencil stencil(call, rank, 2);

    const auto locate = [&](int64_t group, int64_t tap, int64_t at) {
      const int64_t row = group * taps + tap;
      stencil.reset(mask == nullptr ? 1 : mask[row * out_plane + at]);
      for (int64_t axis = 0; axis < rank; ++axis) {
        const int64_t regular = placed.position(axis, at / out_strides[axis] % placed.output[axis],
                                                tap / tap_strides[axis] % placed.kernel[axis]);
        add_linear_axis(
            stencil, placed.input[axis],
            static_cast<double>(regular) + offsets[(row * rank + axis) * out_plane + at]);
      }
    };
    convolve<T>(call, [&](const Place& place, T* tile) {
      if (place.channels == 0) return;
      std::fill_n(tile, place.channels * taps * kTileWidth, 0);
      for (int64_t i = 0; i < std::min(kTileWidth, out_plane - place.first); ++i) {
        for (int64_t tap = 0; tap < taps; ++tap) {
          for (int64_t c = 0; c < place.channels; ++c) {
            const int64_t plane = place.image * shape[1] + place.first_channel + c;
            if (c == 0 || plane % per_group == 0) locate(plane / per_group, tap, place.first + i);
            tile[(c * taps + tap) * kTileWidth + i] = stencil.apply(x + plane * in_plane);
          }
        }
      }
    });
  }

  int64_t offset_groups_;
};

const Registration kDeformConvOperators{{"DeformConv", make<DeformConv>}};

}  // namespace
}  // namespace ferrule::ops
