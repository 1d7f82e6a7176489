// Decision tree ensembles. Each task takes a block of rows through one tree after another, so that
// the current tree stays in the L1 cache.
#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/steps.h"
#include "backends/cpu/trees/simd_trees.h"
#include "backends/cpu/trees/traversal.h"

namespace ferrule::cpu {
namespace {

constexpr int64_t kWalkGroup = TreeTraversal::kGroup;

struct PreparedForest {
  PreparedForest(const ops::Forest& forest, DataType type)
      : columns(forest, type),
        accumulator(forest),
        traversal(TreeTraversal::of(forest, columns, accumulator)),
        simd_trees(SimdTrees::of(forest, columns, accumulator)) {}

  KeyColumns columns;
  VoteAccumulator accumulator;
  std::optional<TreeTraversal> traversal;
  std::optional<SimdTrees> simd_trees;
};

class ForestStep final : public runtime::Step {
 public:
  ForestStep(const Binding& binding, const Kernels& kernels, const ops::Forest& forest,
             const PreparedForest& prepared)
      : kernels_(kernels),
        forest_(prepared),
        trees_(std::ssize(forest.roots)),
        rows_(binding.input_shape(0)[0]),
        width_(binding.input_shape(0)[1]),
        input_bytes_(width_ * element_size(binding.rule.type(0))),
        output_bytes_(forest.targets * element_size(forest.type)) {
    const int64_t walk_cycles = prepared.traversal->steps() * 3 / 2 + 2 * trees_;
    // The least work that pays for starting another thread.
    constexpr int64_t kCyclesPerTask = 30000;
    const int64_t threads =
        std::clamp<int64_t>(rows_ * walk_cycles / kCyclesPerTask, 1, binding.threads);
    const int64_t simd_rows = SimdTree::rows(kernels.lanes);
    uses_simd_ = prepared.simd_trees && prepared.simd_trees->cycles(kernels) *
                                                ceil_div(rows_, simd_rows * binding.threads) <
                                            walk_cycles * ceil_div(rows_, threads);
    const int64_t key_bytes = prepared.columns.count() * sizeof(uint32_t);
    if (uses_simd_) {
      block_ = simd_rows;
    } else {
      const int64_t most =
          std::clamp<int64_t>(level2_cache_bytes() / 4 / key_bytes, kWalkGroup, 1024);
      block_ = ceil_div(rows_, round_up(ceil_div(rows_, most), threads));
      if (block_ > kWalkGroup) block_ = round_up(block_, kWalkGroup);
    }
    room_ = uses_simd_ ? block_ : round_up(block_, kWalkGroup);
    tokens_at_ = round_up(room_ * key_bytes, kAlignment);
    sums_at_ = tokens_at_ + float_bytes(std::max(room_, trees_ + kWalkGroup));
    planes_at_ = sums_at_ +
                 round_up(static_cast<int64_t>(prepared.accumulator.bytes_for(room_)), kAlignment);
    thread_bytes_ = planes_at_ + (uses_simd_ ? prepared.simd_trees->planes() * room_ : 0);
    scratch_bytes = thread_bytes_ * (block_ < rows_ ? binding.threads : 1);
    kernel = uses_simd_ ? "tree sweep" : "tree walk";
  }

  void run(const Launch& launch) const override {
    if (block_ >= rows_) return run_block(launch, 0, launch.scratch);
    launch.team.for_each(ceil_div(rows_, block_), [&](int64_t task, int thread) {
      run_block(launch, task * block_, launch.scratch + thread * thread_bytes_);
    });
  }

 private:
  void run_block(const Launch& launch, int64_t first, std::byte* scratch) const {
    const int64_t rows = std::min(block_, rows_ - first);
    const std::byte* x = launch.input<std::byte>(0) + first * input_bytes_;
    const VoteAccumulator::Sums sums{scratch + sums_at_, room_};
    forest_.accumulator.start(sums);
    uses_simd_ ? evaluate(x, rows, scratch, sums) : walk(x, rows, scratch, sums);
    forest_.accumulator.finish(sums, rows, launch.output<std::byte>() + first * output_bytes_);
  }

  void evaluate(const std::byte* x, int64_t rows, std::byte* scratch,
                const VoteAccumulator::Sums& sums) const {
    auto* keys = reinterpret_cast<uint32_t*>(scratch);
    auto* tokens = reinterpret_cast<uint32_t*>(scratch + tokens_at_);
    auto* planes = reinterpret_cast<int8_t*>(scratch + planes_at_);
    forest_.columns.make(x, rows, width_, room_, keys);
    forest_.simd_trees->make_planes(kernels_, keys, planes);
    for (int64_t tree = 0; tree < trees_; ++tree) {
      float* place = forest_.accumulator.place_for(tree, sums);
      forest_.simd_trees->evaluate(kernels_, tree, planes, place, tokens);
      if (place == nullptr) forest_.accumulator.take_rows(tree, tokens, rows, sums);
    }
  }

  void walk(const std::byte* x, int64_t rows, std::byte* scratch,
            const VoteAccumulator::Sums& sums) const {
    auto* keys = reinterpret_cast<uint32_t*>(scratch);
    auto* tokens = reinterpret_cast<uint32_t*>(scratch + tokens_at_);
    const int64_t columns = forest_.columns.count();
    for (int64_t row = 0; row < rows; row += kWalkGroup) {
      forest_.columns.make(x + row * input_bytes_, std::min(kWalkGroup, rows - row), width_,
                           kWalkGroup, keys + row * columns);
    }
    // A group interleaves one tree for several rows or, if rows are few, several trees for one row.
    if (rows < kWalkGroup && rows * round_up(trees_, kWalkGroup) < kWalkGroup * trees_) {
      for (int64_t row = 0; row < rows; ++row) {
        forest_.traversal->walk_trees(keys + row, tokens);
        forest_.accumulator.take_trees(row, tokens, sums);
      }
      return;
    }
    for (int64_t tree = 0; tree < trees_; ++tree) {
      forest_.traversal->walk_rows(tree, keys, ceil_div(rows, kWalkGroup), tokens);
      forest_.accumulator.take_rows(tree, tokens, rows, sums);
    }
  }

  const Kernels& kernels_;
  const PreparedForest& forest_;
  int64_t trees_;
  int64_t rows_;
  int64_t width_;
  // The sizes of one row.
  uint64_t input_bytes_;
  uint64_t output_bytes_;
  bool uses_simd_;
  /// The rows of a task, and the rows that its scratch memory has room for.
  int64_t block_;
  int64_t room_;
  // A thread's scratch memory starts with the keys.
  uint64_t tokens_at_;
  uint64_t sums_at_;
  uint64_t planes_at_;
  uint64_t thread_bytes_;
};

}  // namespace

StepPtr bind_forest(const Binding& binding, const Kernels& kernels) {
  const auto& op = dynamic_cast<const ops::ForestOperator&>(binding.op);
  const DataType type = binding.rule.type(0);
  const auto* prepared = op.prepared<PreparedForest>(
      type, [&] { return std::make_shared<const PreparedForest>(op.forest(), type); });
  if (!prepared->traversal) return nullptr;
  return std::make_unique<ForestStep>(binding, kernels, op.forest(), *prepared);
}

}  // namespace ferrule::cpu
