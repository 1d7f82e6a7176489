#include "vision/preprocess/pictures.h"

#include "backends/cpu/machine.h"
#include "base/check.h"
#include "base/read_only_file.h"
#include "base/tensors.h"
#include "formats/images/files.h"
#include "vision/preprocess/sampler.h"

namespace ferrule {

Picture read_picture(const std::string& path) {
  const Bytes file = read_file(path);
  try {
    return image::decode_as_shown(
        {reinterpret_cast<const uint8_t*>(file.span.data()), file.span.size()});
  } catch (const Error& error) {
    rethrow_with_context(error, path);
  }
}

Tensor vision::letterboxed(const Picture& picture, int width, int height) {
  check(picture);
  const InputSpec spec{.type = DataType::UInt8,
                       .height = height,
                       .width = width,
                       .is_channels_last = true,
                       .has_batch = false};
  Tensor rgb = uninitialized(spec.type, spec.shape());
  Sampler(spec, {.fit = "letterbox", .pad = 0})
      .run(picture, cpu::choose_kernels({}), rgb.raw_data());
  return rgb;
}

Tensor to_rgb(const Picture& picture) {
  return vision::letterboxed(picture, picture.upright_width(), picture.upright_height());
}

}  // namespace ferrule
