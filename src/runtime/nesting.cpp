#include "runtime/nesting.h"

#include <algorithm>

namespace ferrule::runtime {
namespace {

/// The step between the rows of a buffer that has `rows` of them; 0 for a single row.
int64_t row_step(const Nested& buffer, int64_t rows) {
  return rows == 1 ? 0 : buffer.pitch > 0 ? buffer.pitch : buffer.size / rows;
}

class Nester {
 public:
  explicit Nester(std::span<Nested> buffers) : buffers_(buffers), members_(buffers.size()) {
    for (size_t i = 0; i < buffers.size(); ++i) {
      buffers[i].root = i;
      members_[i] = {i};
    }
  }

  void split(const Joint& joint) {
    int64_t taken = 0;
    for (const Partition::Part& part : joint.partition->parts) taken += part.width;
    // A small slice is cheap to copy, and would keep the whole alive.
    if (4 * taken < joint.partition->width) return;
    for (size_t i = 0; i < joint.parts.size(); ++i) move(joint.parts[i], joint, i);
  }

  /// A part that lies in another buffer can move only with all of that, so the parts that follow it
  /// must be the rest of that buffer, in order.
  void join(const Joint& joint) {
    const int64_t rows = joint.partition->rows;
    for (size_t first = 0; first < joint.parts.size(); ++first) {
      const size_t root = buffers_[joint.parts[first]].root;
      const int64_t width = buffers_[root].size / rows;
      int64_t covered = 0;
      for (size_t i = first; i < joint.parts.size() && covered < width; ++i) {
        const Nested& part = buffers_[joint.parts[i]];
        if (part.root != root || part.offset != covered ||
            row_step(part, rows) != row_step(buffers_[root], rows)) {
          break;
        }
        covered += joint.partition->parts[i].width;
      }
      if (covered * rows == buffers_[root].size) move(root, joint, first);
    }
  }

 private:
  /// Moves a buffer that nothing holds, with all that it holds, to where a part starts.
  void move(size_t root, const Joint& joint, size_t part) {
    const Nested& whole = buffers_[joint.whole];
    const Nested& moved = buffers_[root];
    if (moved.root != root || root == whole.root || !moved.is_in_arena || !whole.is_in_arena)
      return;
    const int64_t rows = joint.partition->rows;
    const int64_t pitch =
        row_step(whole, rows) == row_step(moved, rows) ? 0 : row_step(whole, rows);
    // CPUs fetch cache lines in pairs, so short rows of a tensor that overflows the caches would
    // take twice as long to read and write.
    constexpr int64_t kShortRow = 32;
    constexpr int64_t kMostCached = 800'000;
    if (pitch > 0 && moved.size < kShortRow * rows && pitch * rows > kMostCached) return;
    const auto takes_pitch = [&](size_t member) { return buffers_[member].takes_pitch; };
    if (pitch > 0 && !std::ranges::all_of(members_[root], takes_pitch)) return;
    for (const size_t index : members_[root]) {
      Nested& member = buffers_[index];
      member.root = whole.root;
      member.offset += whole.offset + joint.partition->parts[part].start;
      if (pitch > 0) member.pitch = pitch;
      members_[whole.root].push_back(index);
    }
    members_[root].clear();
  }

  std::span<Nested> buffers_;
  /// For each root, itself and the buffers in it.
  std::vector<std::vector<size_t>> members_;
};

}  // namespace

void nest(std::span<Nested> buffers, std::span<const Joint> joints) {
  Nester nester(buffers);
  for (const Joint& joint : joints) {
    if (!joint.partition->joins) nester.split(joint);
  }
  // The later of two Concats that want the same part is usually the larger.
  for (size_t i = joints.size(); i-- > 0;) {
    if (joints[i].partition->joins) nester.join(joints[i]);
  }
}

bool is_in_place(std::span<const Nested> buffers, const Joint& joint, size_t part) {
  const Nested& whole = buffers[joint.whole];
  const Nested& nested = buffers[joint.parts[part]];
  const int64_t rows = joint.partition->rows;
  return nested.root == whole.root && row_step(nested, rows) == row_step(whole, rows) &&
         nested.offset == whole.offset + joint.partition->parts[part].start;
}

}  // namespace ferrule::runtime
