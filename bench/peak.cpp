// Prints the float32 GFLOP/s that a number of threads reach when all they do is multiply and add.
#include <cstdio>
#include <cstdlib>

#include "backends/cpu/backend.h"

int main(int argc, char** argv) {
  const int threads = argc == 2 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : 0;
  if (threads < 1) {
    std::fputs("usage: ferrule_peak THREADS\n", stderr);
    return 2;
  }
  std::printf("%.1f\n", ferrule::cpu::measure_peak_flops(threads) / 1e9);
}
