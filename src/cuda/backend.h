// The back end for NVIDIA's GPUs.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "runtime/backend.h"

namespace ferrule::cuda {

class Device;

struct Precision {
  std::string_view name;
  /// Of the operands and results of products and convolutions.
  DataType type;
  bool allows_tf32;
  /// How far one step's result may be from the CPU's, as a share of its largest magnitude.
  double tolerance;
};

/// Null if there is none of this name.
const Precision* find_precision(std::string_view name);

/// Loads the plug-in and opens a card, or throws a Device error that says what is missing.
/// `workspace` is the engine's limit on a run's memory.
std::shared_ptr<const runtime::Backend> make_backend(int card, const Precision& precision,
                                                     std::optional<size_t> workspace);

/// The card of a back end; null if it is not this one.
std::shared_ptr<Device> device_of(const runtime::Backend& backend);

}  // namespace ferrule::cuda
