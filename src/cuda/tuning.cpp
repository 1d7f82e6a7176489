#include <algorithm>

#include "cuda/gpu.h"
#include "cuda/steps/library.h"
#include "runtime/plan.h"

namespace ferrule::cuda {
namespace {

/// The position of the fastest of a step's algorithms. Their operands hold whatever they happen to.
int64_t fastest_algorithm(const LibraryStep& step, Device& device, Stream& stream) {
  constexpr int kLaunches = 4;
  size_t workspace = Algorithm::kWorkspaceAlignment;
  for (const auto& algorithm : step.algorithms())
    workspace = std::max(workspace, algorithm->workspace_bytes);
  std::vector<std::shared_ptr<void>> blocks;
  const auto block = [&](size_t bytes) {
    return blocks.emplace_back(device.allocate(bytes)).get();
  };
  const LibraryCall& call = step.call();
  const size_t result_bytes = call.rows * call.columns * element_size(call.arithmetic.type);
  const Algorithm::Operands operands{block(call.forms[0].bytes), block(call.forms[1].bytes),
                                     block(result_bytes),        block(result_bytes),
                                     block(result_bytes),        block(workspace)};
  std::vector<double> times;
  for (const auto& algorithm : step.algorithms()) {
    double& seconds = times.emplace_back(HUGE_VAL);
    bool fuses = false;
    try {
      fuses = algorithm->run(stream, operands);  // The first run loads the kernel.
    } catch (const Error&) {
      continue;  // A library may offer what it then refuses. If all fail, so will the step.
    }
    seconds = stream.time([&] {
      for (int i = 0; i < kLaunches; ++i) algorithm->run(stream, operands);
    }) / kLaunches;
    // An epilogue of our own is one more launch, and a pass over the result.
    if (!fuses && call.has_epilogue()) seconds += 2e-6 + static_cast<double>(result_bytes) / 1e12;
  }
  return std::ranges::min_element(times) - times.begin();
}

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
    if (step != nullptr && step->algorithms().size() > 1) steps[entry.instruction->node] = step;
  }

  const std::unique_ptr<Stream> stream = gpu.device->make_stream();
  stream->begin(std::nullopt);
  std::map<std::string, int64_t> known;
  size_t done = 0;
  for (ir::Node& node : graph.nodes()) {
    const auto found = steps.find(&node);
    if (found == steps.end()) continue;
    const std::string& problem = found->second->call().problem;
    try {
      if (!known.contains(problem))
        known[problem] = fastest_algorithm(*found->second, *gpu.device, *stream);
    } catch (const Error& error) {
      rethrow_with_context(error, node.describe());
    }
    node.attributes.set(kTunedProblem, problem);
    node.attributes.set(kTunedAlgorithm, known[problem]);
    if (options.progress) options.progress("tuning", ++done, steps.size());
  }
  stream->end();
}

}  // namespace ferrule::cuda
