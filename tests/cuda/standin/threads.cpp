// A block's threads, as fibers that each run until they meet a barrier or end.
#include <cuda_runtime.h>
#include <ucontext.h>

#include <array>
#include <memory>

#include "standin.h"

namespace standin {
namespace {

constexpr unsigned kLanes = 32;

struct Fiber {
  ucontext_t context{};
  std::vector<char> stack = std::vector<char>(size_t{256} << 10);
  unsigned thread = 0;
};

/// Opens when all of its threads that have not ended are waiting.
struct Barrier {
  unsigned live = 0;
  std::vector<Fiber*> waiting;
};

class Block {
 public:
  Block(unsigned threads, bool backwards, const std::function<void()>& body)
      : threads_(threads),
        backwards_(backwards),
        body_(body),
        whole_{threads},
        warps_(threads / kLanes, Barrier{kLanes}),
        lanes_(threads) {}

  void run() {
    current = this;
    while (!ready_.empty() || started_ < threads_) {
      if (ready_.empty()) ready_.push_back(fresh_fiber());
      running_ = ready_.back();
      ready_.pop_back();
      threadIdx = {running_->thread, 0, 0};
      swapcontext(&scheduler_, &running_->context);
    }
    expect(whole_.live == 0, "threads wait at barriers that others never reach");
  }

  void wait_for_block() { wait_at(whole_); }
  void wait_for_warp() { wait_at(warps_[threadIdx.x / kLanes]); }

  float shuffle(float value, unsigned lane) {
    // Two places in turn, so that a lane that runs ahead spoils nothing that is yet to be read.
    Lane& own = lanes_[threadIdx.x];
    const unsigned turn = ++own.shuffles;
    own.values.at(turn % 2) = value;
    wait_for_warp();
    const Lane& other = lanes_[threadIdx.x / kLanes * kLanes + lane % kLanes];
    expect(other.shuffles >= turn, "a shuffle reads from a lane that takes no part in it");
    return other.values.at(turn % 2);
  }

  static inline Block* current = nullptr;

 private:
  struct Lane {
    unsigned shuffles = 0;
    std::array<float, 2> values{};
  };

  Fiber* fresh_fiber() {
    static auto& fibers = *new std::vector<std::unique_ptr<Fiber>>;
    if (fibers_used_ == fibers.size()) fibers.push_back(std::make_unique<Fiber>());
    Fiber* fiber = fibers[fibers_used_++].get();
    getcontext(&fiber->context);
    fiber->context.uc_stack = {fiber->stack.data(), 0, fiber->stack.size()};
    fiber->context.uc_link = &scheduler_;
    makecontext(&fiber->context, [] { current->run_threads(); }, 0);
    return fiber;
  }

  /// One fiber takes thread after thread, for as long as none of them has to wait.
  void run_threads() {
    do {
      running_->thread = backwards_ ? threads_ - ++started_ : started_++;
      threadIdx = {running_->thread, 0, 0};
      body_();
      for (Barrier* barrier : {&whole_, &warps_[threadIdx.x / kLanes]}) {
        --barrier->live;
        open_if_full(*barrier);
      }
    } while (ready_.empty() && started_ < threads_);
  }

  void wait_at(Barrier& barrier) {
    Fiber* fiber = running_;
    barrier.waiting.push_back(fiber);
    open_if_full(barrier);
    swapcontext(&fiber->context, &scheduler_);
  }

  void open_if_full(Barrier& barrier) {
    if (barrier.waiting.size() < barrier.live) return;
    ready_.insert(ready_.end(), barrier.waiting.begin(), barrier.waiting.end());
    barrier.waiting.clear();
  }

  unsigned threads_;
  bool backwards_;
  const std::function<void()>& body_;
  Barrier whole_;
  std::vector<Barrier> warps_;
  std::vector<Lane> lanes_;
  unsigned started_ = 0;
  size_t fibers_used_ = 0;
  /// The latest first, so that one warp gets as far ahead of the others as it can.
  std::vector<Fiber*> ready_;
  Fiber* running_ = nullptr;
  ucontext_t scheduler_{};
};

}  // namespace

cudaError_t launch_grid(const cudaLaunchConfig_t& config, std::function<void()> thread) {
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  expect(grid.y * grid.z * block.y * block.z == 1 && block.x % kLanes == 0,
         "only whole warps along one axis are acted out");
  if (grid.x == 0 || grid.x > INT32_MAX || block.x > 1024) return cudaErrorInvalidConfiguration;
  count("kernels");
  submit(
      config.stream,
      [grid, block, thread = std::move(thread)] {
        for (unsigned number = 0; number < grid.x; ++number) {
          blockIdx = {number, 0, 0};
          // A missing barrier shows in one order of the threads or in the other.
          Block(block.x, number % 2 == 1, thread).run();
        }
      },
      0.002F);
  return cudaSuccess;
}

}  // namespace standin

// NOLINTBEGIN(readability-identifier-naming)
void __syncthreads() { standin::Block::current->wait_for_block(); }
void __syncwarp() { standin::Block::current->wait_for_warp(); }

float __shfl_sync(unsigned mask, float value, int lane) {
  standin::expect(mask == 0xFFFFFFFFU, "only shuffles of whole warps are acted out");
  return standin::Block::current->shuffle(value, lane);
}
// NOLINTEND(readability-identifier-naming)
