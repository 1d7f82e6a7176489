// A block's threads, as fibers that each run until they meet a barrier or end.
#include <cuda_runtime.h>

#include <array>
#include <deque>

#include "backends/cuda/plugin/kernels/ptx.h"
#include "fiber.h"
#include "standin.h"

namespace standin {
namespace {

constexpr unsigned kLanes = 32;

struct ThreadFiber : Fiber {
  using Fiber::Fiber;
  unsigned thread = 0;
};

/// Opens when all of its threads that have not ended are waiting.
struct Barrier {
  unsigned live = 0;
  std::vector<ThreadFiber*> waiting;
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
    launcher_.switch_to(next_fiber());
    expect(whole_.live == 0, "threads wait at barriers that others never reach");
  }

  void wait_for_block() { wait_at(whole_); }
  void wait_for_warp() { wait_at(warps_[threadIdx.x / kLanes]); }

  /// Offers a value to the warp, and waits for the other lanes' offers.
  void offer(unsigned mask, unsigned value) {
    expect(mask == 0xFFFFFFFFU, "only shuffles and votes of whole warps are acted out");
    // Double-buffered, so that a lane that runs ahead does not overwrite a value that others have
    // yet to read.
    Lane& own = lanes_[threadIdx.x];
    own.values.at(++own.offers % 2) = value;
    wait_for_warp();
  }

  unsigned offer_of(unsigned lane) const {
    const unsigned turn = lanes_[threadIdx.x].offers;
    const Lane& other = lanes_[threadIdx.x / kLanes * kLanes + lane % kLanes];
    expect(other.offers >= turn, "a shuffle or vote reads from a lane that takes no part in it");
    return other.values.at(turn % 2);
  }

  static inline Block* current = nullptr;

 private:
  struct Lane {
    unsigned offers = 0;
    std::array<unsigned, 2> values{};
  };

  /// A fiber never ends, but goes on to serve the next block.
  static void serve_blocks() {
    for (;;) {
      current->run_threads();
      current->yield();
    }
  }

  ThreadFiber* fresh_fiber() {
    static auto& fibers = *new std::deque<ThreadFiber>;
    if (fibers_used_ == fibers.size()) fibers.emplace_back(serve_blocks);
    return &fibers[fibers_used_++];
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
    barrier.waiting.push_back(running_);
    open_if_full(barrier);
    yield();
  }

  void yield() {
    Fiber& own = *running_;
    own.switch_to(next_fiber());
  }

  Fiber& next_fiber() {
    if (ready_.empty() && started_ == threads_) return launcher_;
    if (ready_.empty()) ready_.push_back(fresh_fiber());
    running_ = ready_.back();
    ready_.pop_back();
    threadIdx = {running_->thread, 0, 0};
    return *running_;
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
  std::vector<ThreadFiber*> ready_;
  ThreadFiber* running_ = nullptr;
  Fiber launcher_;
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
      [grid, block, shared_bytes = config.dynamicSmemBytes, starts_early = config.numAttrs > 0,
       kernel = std::move(thread)] {
        const std::function<void()> thread = [&] {
          kernel();
          end_thread(starts_early);
        };
        blockDim = block;
        for (unsigned number = 0; number < grid.x; ++number) {
          count("blocks");
          blockIdx = {number, 0, 0};
          begin_block(block.x, shared_bytes);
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

unsigned __shfl_sync(unsigned mask, unsigned value, int lane) {
  standin::Block::current->offer(mask, value);
  return standin::Block::current->offer_of(lane);
}

unsigned __ballot_sync(unsigned mask, bool vote) {
  standin::Block::current->offer(mask, vote ? 1 : 0);
  unsigned votes = 0;
  for (unsigned lane = 0; lane < standin::kLanes; ++lane) {
    votes |= standin::Block::current->offer_of(lane) << lane;
  }
  return votes;
}
// NOLINTEND(readability-identifier-naming)
