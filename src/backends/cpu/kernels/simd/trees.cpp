// Branch-free evaluation of small decision trees, with a row in each byte lane. See SimdTree.
#include "backends/cpu/kernels/simd/vectors.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

constexpr hn::Repartition<int8_t, Tag> kBytes;
constexpr hn::Repartition<int16_t, Tag> kPairs;
constexpr hn::Repartition<int32_t, Tag> kWords;
using Bytes = hn::Vec<decltype(kBytes)>;
constexpr int kByteLanes = 4 * kLanes;
constexpr int kTreeVectors = SimdTree::kVectors;

/// Broadcasts a byte that is stored four times. A four-byte broadcast needs no shuffle, unlike a
/// one-byte one.
FERRULE_INLINE Bytes spread(uint32_t four_alike) {
  return hn::BitCast(kBytes, hn::Set(kWords, static_cast<int32_t>(four_alike)));
}

/// Joins the bytes of each row's token, and writes or adds the tokens. Interleaving works within
/// blocks of 16 bytes, so write_plane() has permuted the rows such that they come out in order.
template <bool kAdds>
FERRULE_INLINE void give_tokens(const Bytes (&bytes)[4], float* to) {
  const auto give = [&](auto low, auto high, float* place) {
    const auto a = hn::BitCast(kPairs, low);
    const auto b = hn::BitCast(kPairs, high);
    const Vector first = hn::BitCast(kTag, hn::InterleaveLower(kPairs, a, b));
    const Vector second = hn::BitCast(kTag, hn::InterleaveUpper(kPairs, a, b));
    store(kAdds ? load(place) + first : first, place);
    store(kAdds ? load(place + kLanes) + second : second, place + kLanes);
  };
  give(hn::InterleaveLower(kBytes, bytes[0], bytes[1]),
       hn::InterleaveLower(kBytes, bytes[2], bytes[3]), to);
  give(hn::InterleaveUpper(kBytes, bytes[0], bytes[1]),
       hn::InterleaveUpper(kBytes, bytes[2], bytes[3]), to + 2 * kLanes);
}

/// If kTables is 0, the number of tables is known only at run time.
template <int kTables>
FERRULE_INLINE void look_up_tokens(const SimdTree& tree, const int8_t* leaves) {
  const SimdTree::Table* tables = tree.tables;
  const int64_t count = kTables > 0 ? kTables : (tree.leaves + 15) / 16;
  float* const sums = tree.sums;
  auto* const tokens = reinterpret_cast<float*>(tree.tokens);
  for (int at = 0; at < kTreeVectors * kByteLanes; at += kByteLanes) {
    Bytes leaf = hn::LoadU(kBytes, leaves + at);
    Bytes bytes[4] = {hn::Zero(kBytes), hn::Zero(kBytes), hn::Zero(kBytes), hn::Zero(kBytes)};
    for (int64_t t = 0; t < count; ++t, leaf = hn::Sub(leaf, hn::Set(kBytes, 16))) {
      // An index with its top bit set gives 0.
      const Bytes index =
          kTables == 1 ? leaf
                       : hn::Or(leaf, hn::VecFromMask(kBytes, hn::Gt(leaf, hn::Set(kBytes, 15))));
      FERRULE_UNROLL
      for (int b = 0; b < 4; ++b) {
        const Bytes table = hn::LoadDup128(kBytes, tables[t].bytes[b]);
        bytes[b] = hn::Or(bytes[b], hn::TableLookupBytesOr0(table, index));
      }
    }
    sums != nullptr ? give_tokens<true>(bytes, sums + at) : give_tokens<false>(bytes, tokens + at);
  }
}

void write_plane(const int32_t* ranks, int32_t first, int8_t* plane) {
  const hn::Rebind<int8_t, Tag> int8_tag;
  for (int at = 0; at < kTreeVectors * kByteLanes; at += kByteLanes) {
    FERRULE_UNROLL
    for (int v = 0; v < 4; ++v) {
      const auto words = hn::LoadU(kWords, ranks + at + v * kLanes);
      int8_t bytes[kLanes];
      hn::StoreU(hn::DemoteTo(int8_tag, hn::Sub(words, hn::Set(kWords, first + 128))), int8_tag,
                 bytes);
      FERRULE_UNROLL
      for (int block = 0; block < kLanes / 4; ++block) {
        std::memcpy(plane + at + 16 * block + 4 * v, bytes + 4 * block, 4);
      }
    }
  }
}

FERRULE_INLINE auto signed_keys(auto keys) {
  return hn::Xor(keys, hn::Set(kWords, static_cast<int32_t>(ThresholdSearch::kSign)));
}

}  // namespace

__attribute__((flatten)) void tree_planes(const ThresholdSearch& search, const uint32_t* keys,
                                          int64_t count, int8_t* planes) {
  constexpr int kFan = ThresholdSearch::kFan;
  constexpr int kRows = kTreeVectors * kByteLanes;
  if (count == 0) return;
  int32_t flipped[kRows];
  int32_t ranks[kRows];
  // All rows search the same first level, so at that level each lane takes a row.
  for (int row = 0; row < kRows; row += kLanes) {
    const auto key = signed_keys(hn::LoadU(kWords, reinterpret_cast<const int32_t*>(keys) + row));
    auto rank = hn::Zero(kWords);
    FERRULE_UNROLL
    for (int i = 0; i < kFan - 1; ++i) {
      rank =
          hn::Sub(rank, hn::VecFromMask(kWords, hn::Gt(key, hn::Set(kWords, search.levels[0][i]))));
    }
    hn::StoreU(key, kWords, flipped + row);
    hn::StoreU(rank, kWords, ranks + row);
  }
  for (int64_t level = 1; level < search.level_count; ++level) {
    const int32_t* thresholds = search.levels[level];
    for (int row = 0; row < kRows; ++row) {
      const auto key = hn::Set(kWords, flipped[row]);
      const size_t first = static_cast<uint32_t>(ranks[row] * kFan);
      size_t rank = first;
      FERRULE_UNROLL
      for (int i = 0; i < kFan; i += kLanes) {
        rank += hn::CountTrue(kWords, hn::Gt(key, hn::LoadU(kWords, thresholds + first + i)));
      }
      ranks[row] = static_cast<int32_t>(rank);
    }
  }
  for (int32_t plane = 0; plane < count; ++plane) {
    write_plane(ranks, plane * SimdTree::kPlaneThresholds, planes + int64_t{plane} * kRows);
  }
}

__attribute__((flatten)) void evaluate_tree(const SimdTree& tree) {
  Bytes leaf[kTreeVectors];
  FERRULE_UNROLL
  for (Bytes& each : leaf) each = hn::Zero(kBytes);
  for (const auto* node = tree.nodes; node != tree.nodes + tree.leaves - 1; ++node) {
    const int8_t* plane = tree.planes + size_t{node->plane} * kTreeVectors * kByteLanes;
    const Bytes threshold = spread(node->threshold);
    const Bytes first = spread(node->first);
    const Bytes middle = spread(node->middle);
    FERRULE_UNROLL
    for (int v = 0; v < kTreeVectors; ++v) {
      const auto passes = hn::Gt(hn::LoadU(kBytes, plane + v * kByteLanes), threshold);
      leaf[v] = hn::IfThenElse(hn::And(passes, hn::Eq(leaf[v], first)), middle, leaf[v]);
    }
  }
  int8_t leaves[kTreeVectors * kByteLanes];
  FERRULE_UNROLL
  for (int v = 0; v < kTreeVectors; ++v) hn::StoreU(leaf[v], kBytes, leaves + v * kByteLanes);
  if (tree.leaves <= 16) return look_up_tokens<1>(tree, leaves);
  tree.leaves <= 32 ? look_up_tokens<2>(tree, leaves) : look_up_tokens<0>(tree, leaves);
}

}  // namespace ferrule::cpu::FERRULE_TARGET
