#include "support/test_picture.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "vision/preprocess/sampler.h"

namespace ferrule::testing {

Picture random_picture(Picture::Format format, int width, int height, bool is_bottom_up) {
  constexpr int64_t kGap = 5;
  Picture picture{.format = format, .width = width, .height = height};
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t room = ((3 * width + kGap) * height / page + 2) * page;
  auto* start = static_cast<uint8_t*>(
      mmap(nullptr, 3 * room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  picture.owner = std::shared_ptr<void>(start, [room](void* mapped) { munmap(mapped, 3 * room); });
  std::minstd_rand random(width * 1000 + height);
  std::generate_n(start, 3 * room, [&] { return random() >> 8; });
  for (int plane = 0; plane < 3; ++plane) {
    const auto [row_bytes, rows] = vision::plane_size(picture, plane);
    if (rows == 0) break;
    uint8_t* end = start + (plane + 1) * room - page;
    mprotect(end, page, PROT_NONE);
    picture.strides[plane] = (row_bytes + kGap) * (is_bottom_up ? -1 : 1);
    picture.planes[plane] = end - row_bytes - (is_bottom_up ? 0 : (rows - 1) * (row_bytes + kGap));
  }
  return picture;
}

}  // namespace ferrule::testing
