// Choosing, by timing, the algorithm of each GEMM, convolution and attention.
#include <algorithm>
#include <cmath>

#include "backends/cuda/steps/library.h"
#include "backends/gpu/tuning.h"
#include "base/convert.h"
#include "ops/fused/fused.h"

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
  explicit Tuner(const CudaBackend& backend)
      : backend_(backend), stream_(backend.device()->make_stream()) {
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
        offers.emplace_back(provider, backend_.algorithms(call.problem, provider));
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
        // Algorithms without the fusion are listed last, as a fallback, and some are very slow.
        if (algorithm.was_refused_fusion && !algorithms[0]->was_refused_fusion) break;
        if (!starts(algorithm, operands)) continue;
        const double seconds = gpu::time_launch(
            *stream_, best.seconds, [&] { std::ignore = algorithm.run(*stream_, operands); });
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
  /// A step that is faster than this is not worth a second of compilation whenever its engine is
  /// loaded.
  static constexpr double kWorthCompiling = 20e-6;

  struct Block {
    void* of(gpu::Device& device, size_t needed) {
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
    const gpu::Copy copy = gpu::padding_copy({0}, {1}, {0}, {static_cast<int64_t>(count)}, value);
    as_cuda(*stream_).launch(copy_between(copy, to, to));
  }

  Algorithm::Operands zeros_for(const LibraryStep& step) {
    Algorithm::Operands operands{
        .result = result_.of(*backend_.device(), step.result_count() * sizeof(float))};
    for (size_t i = 0; i < step.input_bytes().size(); ++i) {
      const size_t floats = (step.input_bytes()[i] + 3) / sizeof(float);
      if (floats == 0) continue;
      operands.inputs.at(i) = inputs_.at(i).of(*backend_.device(), floats * sizeof(float));
      fill({operands.inputs.at(i), DataType::Float32}, floats, 0);
    }
    return operands;
  }

  /// Allocates the algorithm's workspace and runs it once, which loads its kernel. Returns false if
  /// it is refused or memory is short. A failure that harms the device will be reported by a later
  /// call.
  bool starts(Algorithm& algorithm, Algorithm::Operands& operands) try {
    operands.workspace = workspace_.of(*backend_.device(), algorithm.workspace_bytes);
    return algorithm.run(*stream_, operands);
  } catch (const Error&) {
    return false;
  }

  /// Whether a library's ReLU propagates NaN and infinity, as ours does. The test feeds them in
  /// through the bias.
  bool keeps_non_finite(const LibraryStep& step, Algorithm& algorithm,
                        const Algorithm::Operands& operands) {
    const OperandLayout& bias = *step.call().layouts.at(ops::kBiasInput);
    const Ref bias_ref{operands.inputs.at(ops::kBiasInput), bias.type};
    const int64_t columns = bias.copy.axes.count;
    bool keeps = true;
    for (const float value : {NAN, INFINITY}) {
      fill(bias_ref, columns, value);
      keeps &= algorithm.run(*stream_, operands);
      Tensor row(bias.type, {columns});
      stream_->download(row.raw_data(), wrap(operands.result), row.byte_size());
      stream_->wait();
      const Tensor floats = converted(row, DataType::Float32);
      keeps &= std::all_of(floats.data<float>(), floats.data<float>() + columns, [&](float found) {
        return std::isnan(value) ? std::isnan(found) : found == value;
      });
    }
    fill(bias_ref, columns, 0);
    return keeps;
  }

  const CudaBackend& backend_;
  std::unique_ptr<gpu::Stream> stream_;
  std::array<Block, Algorithm::kMostInputs> inputs_;
  Block result_;
  Block workspace_;
};

}  // namespace

void tune_graph(ir::Graph& graph, const CudaBackend& backend,
                const runtime::LowerOptions& options) {
  std::optional<Tuner> tuner;
  std::map<std::string, Choice> known;
  gpu::tune_steps(graph, backend, options, [&](ir::Node& node, const DeviceStep& tunable) {
    const auto& step = static_cast<const LibraryStep&>(tunable);
    const std::string& key = step.call().key;
    if (!tuner) tuner.emplace(backend);
    if (!known.contains(key)) known[key] = tuner->fastest(step);
    if (const Choice& choice = known[key]; std::isfinite(choice.seconds)) {
      node.attributes.set(kTunedProblem, key);
      node.attributes.set(kTunedProvider, static_cast<int64_t>(choice.provider));
      node.attributes.set(kTunedAlgorithm, choice.position);
    }
  });
}

}  // namespace ferrule::cuda
