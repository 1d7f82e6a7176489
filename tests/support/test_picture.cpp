#include "support/test_picture.h"

#include <algorithm>
#include <random>

#include "base/os/pages.h"
#include "support/system.h"
#include "vision/preprocess/sampler.h"

namespace ferrule::testing {

Picture random_picture(Picture::Format format, int width, int height, bool is_bottom_up) {
  constexpr int64_t kGap = 5;
  Picture picture{.format = format, .width = width, .height = height};
  const int64_t page = page_size();
  const int64_t room = ((3 * width + kGap) * height / page + 2) * page;
  auto* start = static_cast<uint8_t*>(os::allocate_pages(3 * room));
  picture.owner =
      std::shared_ptr<void>(start, [room](void* mapped) { os::free_pages(mapped, 3 * room); });
  std::minstd_rand random(width * 1000 + height);
  std::generate_n(start, 3 * room, [&] { return random() >> 8; });
  for (int plane = 0; plane < 3; ++plane) {
    const auto [row_bytes, rows] = vision::plane_size(picture, plane);
    if (rows == 0) break;
    uint8_t* end = start + (plane + 1) * room - page;
    forbid_access(end, page);
    picture.strides[plane] = (row_bytes + kGap) * (is_bottom_up ? -1 : 1);
    picture.planes[plane] = end - row_bytes - (is_bottom_up ? 0 : (rows - 1) * (row_bytes + kGap));
  }
  return picture;
}

}  // namespace ferrule::testing
