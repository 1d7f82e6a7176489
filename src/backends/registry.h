// The back ends of this build. Each registers itself, so the engine names none of them.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "quantization/precision.h"
#include "runtime/backend.h"

namespace ferrule::backends {

/// What an engine asks of a back end.
struct Request {
  /// The N of a device name such as "cuda:N".
  int index = 0;
  Precision precision = Precision::Fp32;
  /// The engine's limit on a run's memory.
  std::optional<size_t> workspace;
};

struct Definition {
  /// The device's name in options, such as "cuda".
  std::string_view name;
  /// A GPU's name may end in ":N", and it runs a 16-bit model in that model's own precision.
  bool is_gpu = false;
  std::vector<Precision> precisions;
  /// Throws a Device error that says what is missing if the device cannot be opened.
  std::shared_ptr<const runtime::Backend> (*open)(const Request& request) = nullptr;
  /// If set, returns the names of the instructions that this machine lacks for a precision, or an
  /// empty string. An engine keeps an unsupported precision in its file, but runs in fp32.
  std::string_view (*missing_instructions)(Precision precision) = nullptr;

  bool supports(Precision precision) const;
};

/// Define one at namespace scope to add a back end.
struct Registration {
  explicit Registration(Definition definition);
};

/// One device of a back end.
struct DeviceId {
  const Definition& backend;
  int index;
};

/// Looks up a name such as "cpu" or "cuda:1". The error for an unknown one lists the choices.
DeviceId find_device(std::string_view name);

}  // namespace ferrule::backends
