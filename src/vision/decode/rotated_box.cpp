#include "vision/decode/rotated_box.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace ferrule::vision {
namespace {

struct Vertex {
  double x;
  double y;
};

using Polygon = std::vector<Vertex>;

/// The part of a convex polygon in which x * normal.x + y * normal.y is at most `limit`: one step
/// of Sutherland and Hodgman's clipping.
Polygon clipped(const Polygon& polygon, Vertex normal, double limit) {
  Polygon inside;
  for (size_t i = 0; i < polygon.size(); ++i) {
    const Vertex& from = polygon[i];
    const Vertex& to = polygon[(i + 1) % polygon.size()];
    const double from_beyond = from.x * normal.x + from.y * normal.y - limit;
    const double to_beyond = to.x * normal.x + to.y * normal.y - limit;
    if (from_beyond <= 0) inside.push_back(from);
    if ((from_beyond <= 0) != (to_beyond <= 0)) {
      const double share = from_beyond / (from_beyond - to_beyond);
      inside.push_back({from.x + share * (to.x - from.x), from.y + share * (to.y - from.y)});
    }
  }
  return inside;
}

double area_of(const Polygon& polygon) {
  double twice = 0;
  for (size_t i = 0; i < polygon.size(); ++i) {
    const Vertex& next = polygon[(i + 1) % polygon.size()];
    twice += polygon[i].x * next.y - next.x * polygon[i].y;
  }
  return std::abs(twice) / 2;
}

}  // namespace

image::Box RotatedBox::bounds() const {
  const float cosine = std::abs(std::cos(angle));
  const float sine = std::abs(std::sin(angle));
  return image::Box::around(x, y, width * cosine + height * sine, width * sine + height * cosine);
}

float overlap(const RotatedBox& a, const RotatedBox& b) {
  // Coordinates count from the centre of b.
  const Vertex centre{a.x - b.x, a.y - b.y};
  const double reach = (a.width + a.height + b.width + b.height) / 2;
  if (std::abs(centre.x) > reach || std::abs(centre.y) > reach) return 0;
  const Vertex along_a{std::cos(a.angle), std::sin(a.angle)};
  Polygon common;
  for (const Vertex sign : {Vertex{1, 1}, Vertex{-1, 1}, Vertex{-1, -1}, Vertex{1, -1}}) {
    const double along = sign.x * a.width / 2;
    const double across = sign.y * a.height / 2;
    common.push_back({centre.x + along * along_a.x - across * along_a.y,
                      centre.y + along * along_a.y + across * along_a.x});
  }
  const Vertex along_b{std::cos(b.angle), std::sin(b.angle)};
  for (const double sign : {1.0, -1.0}) {
    common = clipped(common, {sign * along_b.x, sign * along_b.y}, b.width / 2);
    common = clipped(common, {-sign * along_b.y, sign * along_b.x}, b.height / 2);
  }
  const double shared = area_of(common);
  const double both = a.width * a.height + b.width * b.height - shared;
  return both > 0 ? static_cast<float>(std::min(shared / both, 1.0)) : 0;
}

}  // namespace ferrule::vision
