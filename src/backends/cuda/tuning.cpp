// Choosing, by timing, the algorithm of each GEMM, convolution and attention.
#include <algorithm>
#include <cmath>

#include "backends/cuda/gpu.h"
#include "backends/cuda/steps/library.h"
#include "base/convert.h"
#include "ops/fused/fused.h"
#include "runtime/plan.h"

namespace ferrule::cuda {
namespace {

struct Choice {
  Provider provider = Provider::Own;
  int64_t position = 0;
  double seconds = HUGE_VAL;
};

/// Times algorithms on operands of zeros, which all problems share.
class Tuner {
 public:
  explicit Tuner(const Gpu& gpu) : gpu_(gpu), stream_(gpu.device->make_stream()) {
    stream_->begin(std::nullopt);
  }
  Tuner(const Tuner&) = delete;
  Tuner& operator=(const Tuner&) = delete;
  ~Tuner() { stream_->end(); }

  /// The seconds stay infinite if there is no choice to make, or if every algorithm is refused.
  Choice fastest(const LibraryStep& step) {
    const LibraryCall& call = step.call();
    std::vector<std::pair<Provider, Algorithms>> offers;
    size_t count = 0;
    for (const auto* providers : {&call.providers, &call.timed_providers}) {
      for (const Provider provider : *providers) {
        offers.emplace_back(provider,
                            gpu_.device->algorithms(call.problem, provider, gpu_.most_workspace));
        count += offers.back().second.size();
      }
    }
    Choice best;
    if (count < 2) return best;
    Algorithm::Operands operands = zeros_for(step);
    for (auto& [provider, algorithms] : offers) {
      // The libraries' heuristics seldom put the fastest further down.
      const size_t worth_timing = std::min<size_t>(algorithms.size(), 16);
      for (size_t i = 0; i < worth_timing; ++i) {
        Algorithm& algorithm = *algorithms[i];
        if (algorithm.compiles && (i > 0 || best.seconds < kWorthCompiling)) continue;
        // These come last, for when all others are refused, and some are very slow.
        if (algorithm.was_refused_fusion && !algorithms[0]->was_refused_fusion) break;
        if (!starts(algorithm, operands)) continue;
        const double seconds = time(algorithm, operands, best.seconds);
        const bool fuses_relu =
            provider == Provider::CublasWithRelu || provider == Provider::CudnnWithRelu;
        if (seconds < best.seconds &&
            (!fuses_relu || keeps_non_finite(step, algorithm, operands))) {
          best = {provider, static_cast<int64_t>(i), seconds};
        }
      }
    }
    return best;
  }

 private:
  /// A step that is quicker than this is not worth a second's wait whenever its engine is loaded.
  static constexpr double kWorthCompiling = 20e-6;

  struct Block {
    void* of(Device& device, size_t needed) {
      if (needed > bytes) {
        memory.reset();
        bytes = 0;
        memory = device.allocate(needed);
        bytes = needed;
      }
      return memory.get();
    }

    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

  void fill(const Ref& to, size_t count, float value) {
    Copy copy = padding_copy({0}, {1}, {0}, {static_cast<int64_t>(count)}, value);
    copy.from.ref = copy.to.ref = to;
    stream_->launch(copy);
  }

  Algorithm::Operands zeros_for(const LibraryStep& step) {
    Algorithm::Operands operands{.result =
                                     result_.of(*gpu_.device, step.result_count() * sizeof(float))};
    for (size_t i = 0; i < step.input_bytes().size(); ++i) {
      const size_t floats = (step.input_bytes()[i] + 3) / sizeof(float);
      if (floats == 0) continue;
      operands.inputs.at(i) = inputs_.at(i).of(*gpu_.device, floats * sizeof(float));
      fill({operands.inputs.at(i), DataType::Float32}, floats, 0);
    }
    return operands;
  }

  /// Gives it its workspace and its first run, which loads the kernel. False also if there is too
  /// little memory. A failure that harms the device shows again later.
  bool starts(Algorithm& algorithm, Algorithm::Operands& operands) try {
    operands.workspace = workspace_.of(*gpu_.device, algorithm.workspace_bytes);
    return algorithm.run(*stream_, operands);
  } catch (const Error&) {
    return false;
  }

  /// Of one launch among several, since in a network each starts up behind the one before.
  double time(Algorithm& algorithm, const Algorithm::Operands& operands, double best_so_far) {
    const auto each_of = [&](int count) {
      return stream_->time([&] {
        for (int i = 0; i < count; ++i) std::ignore = algorithm.run(*stream_, operands);
      }) / count;
    };
    // One launch alone takes a few microseconds longer, but shows those that are far behind.
    const double alone = each_of(1);
    return alone > 1.5 * best_so_far + 10e-6 ? alone : each_of(alone < 50e-6 ? 8 : 2);
  }

  /// Whether a library's ReLU passes NaN and infinity on, as ours does. The bias carries them in.
  bool keeps_non_finite(const LibraryStep& step, Algorithm& algorithm,
                        const Algorithm::Operands& operands) {
    const Form& bias = *step.call().forms.at(ops::kBiasInput);
    const Ref bias_ref{operands.inputs.at(ops::kBiasInput), bias.type};
    const int64_t columns = bias.copy.axes.count;
    bool keeps = true;
    for (const float value : {NAN, INFINITY}) {
      fill(bias_ref, columns, value);
      keeps &= algorithm.run(*stream_, operands);
      Tensor row(bias.type, {columns});
      stream_->copy(row.raw_data(), operands.result, row.byte_size());
      stream_->wait();
      const Tensor floats = converted(row, DataType::Float32);
      keeps &= std::all_of(floats.data<float>(), floats.data<float>() + columns, [&](float found) {
        return std::isnan(value) ? std::isnan(found) : found == value;
      });
    }
    fill(bias_ref, columns, 0);
    return keeps;
  }

  const Gpu& gpu_;
  std::unique_ptr<Stream> stream_;
  std::array<Block, Algorithm::kMostInputs> inputs_;
  Block result_;
  Block workspace_;
};

/// Nothing unless every input has a usual shape, and the model runs on them.
std::optional<runtime::Plan> usual_plan(const runtime::Program& program,
                                        const std::map<std::string, Shape>& shapes) {
  std::vector<ir::Fact> facts;
  for (const ir::Variable* input : program.graph().inputs) {
    const auto found = shapes.find(input->name());
    if (found == shapes.end()) return std::nullopt;
    facts.emplace_back(input->fact).shape = ir::to_dims(found->second);
  }
  try {
    runtime::PlanReport report;  // With one, the plan leaves the weights alone.
    return std::optional<runtime::Plan>(std::in_place, program, facts, 1, &report);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::InvalidArgument) throw;
    return std::nullopt;
  }
}

}  // namespace

void tune_graph(ir::Graph& graph, const std::shared_ptr<const runtime::Backend>& backend,
                const Gpu& gpu, const runtime::LowerOptions& options) {
  const runtime::Program program({std::shared_ptr<void>(), &graph}, backend);
  const std::optional<runtime::Plan> plan = usual_plan(program, options.usual_shapes);
  if (!plan) return;
  std::map<const ir::Node*, const LibraryStep*> steps;
  for (const runtime::Plan::Entry& entry : plan->entries) {
    const auto* step = dynamic_cast<const LibraryStep*>(entry.step.get());
    if (step != nullptr) steps[entry.instruction->node] = step;
  }

  Tuner tuner(gpu);
  std::map<std::string, Choice> known;
  size_t done = 0;
  for (ir::Node& node : graph.nodes()) {
    const auto found = steps.find(&node);
    if (found == steps.end()) continue;
    const std::string& key = found->second->call().key;
    try {
      if (!known.contains(key)) known[key] = tuner.fastest(*found->second);
    } catch (const Error& error) {
      rethrow_with_context(error, node.describe());
    }
    if (const Choice& choice = known[key]; std::isfinite(choice.seconds)) {
      node.attributes.set(kTunedProblem, key);
      node.attributes.set(kTunedProvider, static_cast<int64_t>(choice.provider));
      node.attributes.set(kTunedAlgorithm, choice.position);
    }
    if (options.progress) options.progress("tuning", ++done, steps.size());
  }
}

}  // namespace ferrule::cuda
