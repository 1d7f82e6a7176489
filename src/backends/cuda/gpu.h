// What all the parts of one engine's back end share.
#pragma once

#include "backends/cuda/backend.h"
#include "backends/cuda/device.h"
#include "backends/cuda/memory.h"
#include "backends/cuda/notices.h"

namespace ferrule::cuda {

struct Gpu {
  std::shared_ptr<Device> device;
  Precision precision;
  /// The most that one library call may take.
  size_t most_workspace;
  /// For what the device cannot run, and for checking what it can.
  std::shared_ptr<const runtime::Backend> cpu;
  mutable Weights weights;
  mutable Notices notices;
};

/// Loads the plug-in, from FERRULE_CUDA_LIBRARY or else from beside Ferrule, and opens a card.
std::shared_ptr<Device> open_device(int card);

/// That of the engine, or float32 for a node that is marked wide.
Precision precision_of(const ir::Node& node, const Gpu& gpu);

/// Fuses, makes images channels-last, and marks the values that are to be stored in 16 bits.
void lower_graph(ir::Graph& graph, Precision precision);

/// Times the libraries' algorithms on the usual shapes, and notes the fastest in their nodes.
void tune_graph(ir::Graph& graph, const std::shared_ptr<const runtime::Backend>& backend,
                const Gpu& gpu, const runtime::LowerOptions& options);

/// Throws a Device error unless `results` are what the CPU makes of `operands`, whose constants are
/// in `constants`. All three are by position, with gaps where the node has none.
void check_step(const ir::Node& node, const std::vector<Value>& operands,
                const std::vector<ir::ConstantPtr>& constants, std::span<const Value> results,
                const Gpu& gpu, ThreadPool& pool);

/// The GPU must outlive it.
std::shared_ptr<runtime::Offload> make_session(const Gpu& gpu, ThreadPool& pool);

}  // namespace ferrule::cuda
