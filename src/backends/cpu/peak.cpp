#include <algorithm>
#include <chrono>

#include "backends/cpu/backend.h"
#include "backends/cpu/machine.h"

namespace ferrule::cpu {

double measure_peak_flops(int threads) {
  constexpr int kRounds = 20;
  constexpr int64_t kCount = 56'000'000;
  const Kernels& kernels = choose_kernels({});
  ThreadPool pool(threads);
  Team team(pool);
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int round = 0; round < kRounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    team.for_each(pool.size(), [&](int64_t, int) { kernels.multiply_and_add(0.5F, kCount); });
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return 2.0 * kCount * kernels.lanes * pool.size() / best.count();
}

}  // namespace ferrule::cpu
