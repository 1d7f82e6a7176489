#include "backends/cpu/trees/votes.h"

#include <algorithm>
#include <bit>

namespace ferrule::cpu {
namespace {

/// The compiler turns this many float additions into one SIMD addition.
constexpr int64_t kQuad = 4;

void add_quads(float* __restrict sums, const void* __restrict weights, int64_t count) {
  for (int64_t at = 0; at < count; at += kQuad) {
    float quad[kQuad];
    __builtin_memcpy(quad, static_cast<const float*>(weights) + at, sizeof quad);
    for (int64_t i = 0; i < kQuad; ++i) sums[at + i] += quad[i];
  }
}

}  // namespace

VoteAccumulator::VoteAccumulator(const ops::Forest& forest)
    : forest_(forest), width_(forest.targets) {
  if (forest.type != DataType::Float32 || forest.aggregate > ops::Aggregate::Sum) return;
  if (find_tree_targets()) {
    token_kind_ = TokenKind::Weights;
    return;
  }
  const int64_t leaves = std::ssize(forest.leaf_starts) - 1;
  const int64_t padded = round_up(forest.targets, kQuad);
  if (leaves * padded > 8 * std::ssize(forest.vote_targets)) return;
  token_kind_ = TokenKind::Rows;
  width_ = padded;
  leaf_rows_.resize(leaves * width_);
  for (int32_t leaf = 0; leaf < leaves; ++leaf) {
    ops::count_votes(forest, leaf, &leaf_rows_[leaf * width_]);
  }
}

bool VoteAccumulator::find_tree_targets() {
  constexpr int32_t kMixed = -1;
  std::vector<int32_t> below(forest_.branches.size());
  const auto target_of = [&](ops::TreeLink link) {
    if (link >= 0) return below[link];
    const int32_t first = forest_.leaf_starts[~link];
    return forest_.leaf_starts[~link + 1] == first + 1 ? forest_.vote_targets[first] : kMixed;
  };
  for (size_t i = below.size(); i-- > 0;) {
    const auto [fails, passes] = forest_.branches[i].next;
    below[i] = target_of(fails) == target_of(passes) ? target_of(fails) : kMixed;
  }
  for (const ops::TreeLink root : forest_.roots) tree_targets_.push_back(target_of(root));
  return std::ranges::count(tree_targets_, kMixed) == 0;
}

uint32_t VoteAccumulator::token_of(int32_t leaf) const {
  if (token_kind_ != TokenKind::Weights) return leaf;
  return std::bit_cast<uint32_t>(
      static_cast<float>(forest_.vote_weights[forest_.leaf_starts[leaf]]));
}

size_t VoteAccumulator::bytes_for(int64_t room) const {
  return element_count(Shape{round_up(room, kQuad), width_}) * element_size(forest_.type);
}

void VoteAccumulator::start(const Sums& sums) const {
  ops::dispatch_real(forest_.type, [&]<class T>() {
    std::fill_n(static_cast<T*>(sums.data), sums.room * width_, ops::start_of<T>(forest_));
  });
}

float* VoteAccumulator::place_for(int64_t tree, const Sums& sums) const {
  if (token_kind_ != TokenKind::Weights) return nullptr;
  return static_cast<float*>(sums.data) + tree_targets_[tree] * sums.room;
}

inline void VoteAccumulator::take(uint32_t token, int64_t row, const Sums& sums) const {
  const auto leaf = static_cast<int32_t>(token);
  if (token_kind_ == TokenKind::Rows) {
    add_quads(static_cast<float*>(sums.data) + row * width_, &leaf_rows_[leaf * width_], width_);
  } else if (forest_.type == DataType::Float32) {
    ops::count_votes(forest_, leaf, static_cast<float*>(sums.data) + row * width_);
  } else {
    ops::count_votes(forest_, leaf, static_cast<double*>(sums.data) + row * width_);
  }
}

void VoteAccumulator::take_rows(int64_t tree, const uint32_t* tokens, int64_t rows,
                                const Sums& sums) const {
  if (float* place = place_for(tree, sums)) {
    const int64_t whole = rows / kQuad * kQuad;
    add_quads(place, tokens, whole);
    for (int64_t row = whole; row < rows; ++row) place[row] += std::bit_cast<float>(tokens[row]);
    return;
  }
  for (int64_t row = 0; row < rows; ++row) take(tokens[row], row, sums);
}

void VoteAccumulator::take_trees(int64_t row, const uint32_t* tokens, const Sums& sums) const {
  const int64_t trees = std::ssize(forest_.roots);
  if (token_kind_ != TokenKind::Weights) {
    for (int64_t tree = 0; tree < trees; ++tree) take(tokens[tree], row, sums);
  } else if (forest_.targets > 1) {
    for (int64_t tree = 0; tree < trees; ++tree) {
      place_for(tree, sums)[row] += std::bit_cast<float>(tokens[tree]);
    }
  } else {
    float sum = 0;
    for (int64_t tree = 0; tree < trees; ++tree) sum += std::bit_cast<float>(tokens[tree]);
    static_cast<float*>(sums.data)[row] = sum;
  }
}

void VoteAccumulator::finish(const Sums& sums, int64_t rows, void* y) const {
  const int64_t row_step = token_kind_ == TokenKind::Weights ? 1 : width_;
  const int64_t target_step = token_kind_ == TokenKind::Weights ? sums.room : 1;
  ops::dispatch_real(forest_.type, [&]<class T>() {
    for (int64_t target = 0; target < forest_.targets; ++target) {
      const T* from = static_cast<const T*>(sums.data) + target * target_step;
      for (int64_t row = 0; row < rows; ++row) {
        static_cast<T*>(y)[row * forest_.targets + target] =
            ops::finished(forest_, from[row * row_step]);
      }
    }
  });
}

}  // namespace ferrule::cpu
