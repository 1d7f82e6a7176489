// Prints the float32 GFLOP/s that a number of threads reach when all they do is multiply and add.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

// Enough independent sums to hide the latency of every unit, and few enough for 16 registers.
constexpr int kSums = 12;
constexpr int kSteps = 20'000'000;

void multiply_and_add() {
  // Volatile, so that the compiler can neither work the result out nor drop it.
  volatile float unknown = 0.5F;
  const Vector factor = Vector{} + unknown;
  std::array<Vector, kSums> sums{};
  for (Vector& sum : sums) sum += unknown;
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  Vector total{};
  for (const Vector& sum : sums) total += sum;
  for (int lane = 0; lane < kLanes; ++lane) unknown = total[lane];
}

double gigaflops(int thread_count) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::thread> threads;
  for (int i = 0; i < thread_count; ++i) threads.emplace_back(multiply_and_add);
  for (std::thread& thread : threads) thread.join();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return 2e-9 * kLanes * kSums * kSteps * thread_count / elapsed.count();
}

}  // namespace

int main(int argc, char** argv) {
  const int thread_count = argc == 2 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : 0;
  if (thread_count < 1) {
    std::fputs("usage: ferrule_peak THREADS\n", stderr);
    return 2;
  }
  constexpr int kRounds = 10;
  double best = 0;
  for (int round = 0; round < kRounds; ++round) best = std::max(best, gigaflops(thread_count));
  std::printf("%.1f\n", best);
}
