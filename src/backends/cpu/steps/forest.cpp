// Decision trees. Each task takes a block of rows through all the trees, one tree after another, so
// that the tree stays in the nearest cache.
#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/steps.h"
#include "backends/cpu/trees/sweeper.h"
#include "backends/cpu/trees/walker.h"

namespace ferrule::cpu {
namespace {

constexpr int64_t kWalkGroup = Walker::kGroup;

struct PreparedForest {
  PreparedForest(const ops::Forest& forest, DataType type)
      : columns(forest, type),
        tally(forest),
        walker(Walker::of(forest, columns, tally)),
        sweeper(Sweeper::of(forest, columns, tally)) {}

  KeyColumns columns;
  Tally tally;
  std::optional<Walker> walker;
  std::optional<Sweeper> sweeper;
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
    const int64_t walk_cycles = prepared.walker->steps() * 3 / 2 + 2 * trees_;
    // Another thread is worth its start only for so much work.
    constexpr int64_t kCyclesPerTask = 30000;
    const int64_t threads =
        std::clamp<int64_t>(rows_ * walk_cycles / kCyclesPerTask, 1, binding.threads);
    const int64_t sweep_rows = TreeSweep::rows(kernels.lanes);
    sweeps_ = prepared.sweeper &&
              prepared.sweeper->cycles(kernels) * ceil_div(rows_, sweep_rows * binding.threads) <
                  walk_cycles * ceil_div(rows_, threads);
    const int64_t key_bytes = prepared.columns.count() * sizeof(uint32_t);
    if (sweeps_) {
      block_ = sweep_rows;
    } else {
      const int64_t most =
          std::clamp<int64_t>(level2_cache_bytes() / 4 / key_bytes, kWalkGroup, 1024);
      block_ = ceil_div(rows_, round_up(ceil_div(rows_, most), threads));
      if (block_ > kWalkGroup) block_ = round_up(block_, kWalkGroup);
    }
    room_ = sweeps_ ? block_ : round_up(block_, kWalkGroup);
    tokens_at_ = round_up(room_ * key_bytes, kAlignment);
    sums_at_ = tokens_at_ + float_bytes(std::max(room_, trees_ + kWalkGroup));
    planes_at_ =
        sums_at_ + round_up(static_cast<int64_t>(prepared.tally.bytes_for(room_)), kAlignment);
    thread_bytes_ = planes_at_ + (sweeps_ ? prepared.sweeper->planes() * room_ : 0);
    scratch_bytes = thread_bytes_ * (block_ < rows_ ? binding.threads : 1);
    kernel = sweeps_ ? "tree sweep" : "tree walk";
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
    const Tally::Sums sums{scratch + sums_at_, room_};
    forest_.tally.start(sums);
    sweeps_ ? sweep(x, rows, scratch, sums) : walk(x, rows, scratch, sums);
    forest_.tally.finish(sums, rows, launch.output<std::byte>() + first * output_bytes_);
  }

  void sweep(const std::byte* x, int64_t rows, std::byte* scratch, const Tally::Sums& sums) const {
    auto* keys = reinterpret_cast<uint32_t*>(scratch);
    auto* tokens = reinterpret_cast<uint32_t*>(scratch + tokens_at_);
    auto* planes = reinterpret_cast<int8_t*>(scratch + planes_at_);
    forest_.columns.make(x, rows, width_, room_, keys);
    forest_.sweeper->make_planes(kernels_, keys, planes);
    for (int64_t tree = 0; tree < trees_; ++tree) {
      float* place = forest_.tally.place_for(tree, sums);
      forest_.sweeper->sweep(kernels_, tree, planes, place, tokens);
      if (place == nullptr) forest_.tally.take_rows(tree, tokens, rows, sums);
    }
  }

  void walk(const std::byte* x, int64_t rows, std::byte* scratch, const Tally::Sums& sums) const {
    auto* keys = reinterpret_cast<uint32_t*>(scratch);
    auto* tokens = reinterpret_cast<uint32_t*>(scratch + tokens_at_);
    const int64_t columns = forest_.columns.count();
    for (int64_t row = 0; row < rows; row += kWalkGroup) {
      forest_.columns.make(x + row * input_bytes_, std::min(kWalkGroup, rows - row), width_,
                           kWalkGroup, keys + row * columns);
    }
    // A group's walks are of one tree, or where rows are few, of one row.
    if (rows < kWalkGroup && rows * round_up(trees_, kWalkGroup) < kWalkGroup * trees_) {
      for (int64_t row = 0; row < rows; ++row) {
        forest_.walker->walk_trees(keys + row, tokens);
        forest_.tally.take_trees(row, tokens, sums);
      }
      return;
    }
    for (int64_t tree = 0; tree < trees_; ++tree) {
      forest_.walker->walk_rows(tree, keys, ceil_div(rows, kWalkGroup), tokens);
      forest_.tally.take_rows(tree, tokens, rows, sums);
    }
  }

  const Kernels& kernels_;
  const PreparedForest& forest_;
  int64_t trees_;
  int64_t rows_;
  int64_t width_;
  // Of one row.
  uint64_t input_bytes_;
  uint64_t output_bytes_;
  bool sweeps_;
  /// The rows of a task, and those that its scratch memory has room for.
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
  if (!prepared->walker) return nullptr;
  return std::make_unique<ForestStep>(binding, kernels, op.forest(), *prepared);
}

}  // namespace ferrule::cpu
