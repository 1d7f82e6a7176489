// Simulates a model's run on more cores than the machine has, and prints Markdown.
//
// The model is planned for each number of threads, and every task of that plan is timed on one
// core. A parallel loop then takes as long as the pool's own order of stealing gives, plus the cost
// of a loop. What is not simulated is shared memory bandwidth and the traffic between caches.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <filesystem>
#include <functional>
#include <numeric>
#include <string_view>
#include <vector>

#include "backends/cpu/backend.h"
#include "engine/build/compile.h"
#include "engine/build/samples.h"
#include "formats/onnx/reader.h"
#include "passes/simplify/simplify.h"
#include "runtime/executor.h"

namespace ferrule {
namespace {

using Clock = std::chrono::steady_clock;

/// In microseconds, for each doubling of a loop's threads: a cache line's trip between two dies, to
/// start the loop and again to end it.
constexpr double kLoopCost = 0.3;
constexpr int kRounds = 15;

/// The first task of a thread's share.
int64_t share_start(int64_t tasks, int64_t thread, int64_t sharers) {
  return (tasks * thread + sharers - 1) / sharers;
}

double loop_time(const std::vector<double>& tasks, int threads) {
  const int64_t sharers = std::min<int64_t>(threads, std::ssize(tasks));
  std::vector<int64_t> next(sharers);
  for (int64_t i = 0; i < sharers; ++i) next[i] = share_start(std::ssize(tasks), i, sharers);
  std::vector<double> clocks(sharers);
  std::vector<int64_t> distances(sharers);
  std::vector<int64_t> working(sharers);
  std::iota(working.begin(), working.end(), 0);
  while (!working.empty()) {
    const auto earliest =
        std::ranges::min_element(working, {}, [&](int64_t i) { return clocks[i]; });
    const int64_t thread = *earliest;
    int64_t& distance = distances[thread];
    const int64_t owner = (thread + distance) % sharers;
    if (distance >= sharers) {
      working.erase(earliest);
    } else if (next[owner] < share_start(std::ssize(tasks), owner + 1, sharers)) {
      clocks[thread] += tasks[next[owner]++];
    } else {
      distance += thread == 0 || distance == 0 ? 1 : distance;
    }
  }
  return std::ranges::max(clocks) + kLoopCost * std::bit_width(static_cast<uint64_t>(sharers - 1));
}

/// The least time, over several runs, of each stretch of serial work and each parallel task.
class Timeline {
 public:
  Timeline(const runtime::Program& program, int threads)
      : threads_(threads), pool_(threads, runner_), executor_(program, pool_) {}

  void run(std::span<const Value> inputs, size_t output_count) {
    std::vector<Value> outputs(output_count);
    position_ = 0;
    last_ = Clock::now();
    executor_.run(inputs, outputs);
    end_stretch(0);
  }

  double microseconds() const {
    double total = 0;
    for (const Stretch& each : stretches_) {
      total += each.serial + (each.tasks.empty() ? 0 : loop_time(each.tasks, threads_));
    }
    return total;
  }

 private:
  static constexpr double kNever = 1e18;

  /// Serial work, and the loop that ends it.
  struct Stretch {
    std::vector<double> tasks;
    double serial = kNever;
  };

  void keep_least(double& least) {
    const Clock::time_point now = Clock::now();
    least = std::min(least, std::chrono::duration<double, std::micro>(now - last_).count());
    last_ = now;
  }

  Stretch& end_stretch(int64_t tasks) {
    if (position_ == stretches_.size()) stretches_.push_back({std::vector(tasks, kNever)});
    Stretch& stretch = stretches_[position_++];
    require(std::ssize(stretch.tasks) == tasks, "the model's work differs from run to run");
    keep_least(stretch.serial);
    return stretch;
  }

  void run_loop(int64_t count, ThreadPool::Task task) {
    Stretch& stretch = end_stretch(count);
    const int64_t sharers = std::min<int64_t>(threads_, count);
    for (int64_t i = 0, thread = 0; i < count; ++i) {
      if (i == share_start(count, thread + 1, sharers)) ++thread;
      task(i, static_cast<int>(thread));
      keep_least(stretch.tasks[i]);
    }
  }

  int threads_;
  std::function<void(int64_t, ThreadPool::Task)> runner_ =
      std::bind_front(&Timeline::run_loop, this);
  ThreadPool pool_;
  runtime::Executor executor_;
  std::vector<Stretch> stretches_;
  size_t position_ = 0;
  Clock::time_point last_;
};

constexpr std::array kCores{1, 4, 8, 16, 32, 64};

void simulate(const std::filesystem::path& path) {
  const ir::GraphPtr graph = engine::working_graph(onnx::load_model(path.string()));
  std::vector<Value> inputs;
  for (ir::Variable* input : graph->inputs) {
    input->fact = input->declared.value_or(ir::Fact());
    require(input->fact.is_concrete(), "the shape of input \"{}\" is not fixed", input->name());
    ValueInfo info;
    info.name = input->name();
    info.type.kind = Value::Kind::Tensor;
    info.type.element_type = input->fact.type;
    inputs.push_back(engine::random_value(info, input->fact.sizes()));
  }
  passes::simplify(*graph);
  const auto backend = cpu::make_backend();
  Team alone;
  backend->lower(*graph, alone, {});
  const runtime::Program program(graph, backend);

  std::vector<std::unique_ptr<Timeline>> timelines;
  timelines.reserve(kCores.size());
  for (const int cores : kCores) timelines.push_back(std::make_unique<Timeline>(program, cores));
  for (int round = 0; round < kRounds; ++round) {
    for (const auto& timeline : timelines) timeline->run(inputs, graph->outputs().size());
  }
  const double alone_time = timelines[0]->microseconds();
  fmt::print("| {} | {:.2f} |", path.stem().string(), alone_time / 1000);
  for (size_t i = 1; i < timelines.size(); ++i) {
    fmt::print(" {:.1f} |", alone_time / timelines[i]->microseconds());
  }
  fmt::print("\n");
}

}  // namespace
}  // namespace ferrule

int main(int argc, char** argv) try {
  const std::vector<std::string_view> models(argv + 1, argv + argc);
  ferrule::require(!models.empty(), "usage: ferrule_schedule MODEL.onnx...");
  fmt::print("Simulated speed over one core.\n\n| model | one core, ms |");
  for (const int cores : std::span(ferrule::kCores).subspan(1)) fmt::print(" {} cores |", cores);
  fmt::print("\n|---|---:|---:|---:|---:|---:|---:|\n");
  for (const std::string_view model : models) ferrule::simulate(model);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
