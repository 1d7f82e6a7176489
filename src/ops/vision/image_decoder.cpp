#include "formats/images/files.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

class ImageDecoder final : public Operator {
 public:
  explicit ImageDecoder(const Node& node)
      : format_(static_cast<Format>(
            node.attributes.choice("pixel_format", {"RGB", "BGR", "Grayscale"}))) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, DataType::UInt8);
    rule.set_shape(0, {Dim(), Dim(), format_ == Format::Grey ? 1 : 3});
  }

  void run(Call& call) const override {
    const Tensor& file = call.input(0);
    Tensor picture = image::decode({file.data<uint8_t>(), file.byte_size()});
    const Shape& shape = picture.shape();
    uint8_t* pixel = picture.data<uint8_t>();
    const int64_t count = shape[0] * shape[1];
    if (format_ == Format::Grey) {
      auto* grey = call.allocate(0, DataType::UInt8, {shape[0], shape[1], 1}).data<uint8_t>();
      // The luma of ITU-R BT.601, in 16-bit fixed point.
      for (int64_t i = 0; i < count; ++i, pixel += 3) {
        grey[i] = (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 32768) >> 16;
      }
      return;
    }
    if (format_ == Format::Bgr) {
      for (int64_t i = 0; i < count; ++i, pixel += 3) std::swap(pixel[0], pixel[2]);
    }
    call.set(0, picture);
  }

 private:
  enum class Format : uint8_t { Rgb, Bgr, Grey };

  Format format_;
};

const Registration kImageDecoderOperators{{"ImageDecoder", make<ImageDecoder>}};

}  // namespace
}  // namespace ferrule::ops
