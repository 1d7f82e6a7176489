// The device and the precision that an engine's options ask for.
#pragma once

#include <memory>

#include "backends/registry.h"
#include "engine/signature.h"
#include "runtime/program.h"

namespace ferrule::engine {

/// The precision that the ONNX Runtime API asks of a GPU for use_tf32: a 16-bit model's own
/// precision, and "tf32" for any other model.
constexpr const char* kModelOrTf32 = "model-or-tf32";

/// With "fp32" and "cpu" for a precision and a device that are not given.
BuildOptions with_defaults(BuildOptions options);

/// A back end, opened for an engine.
struct Target {
  /// Throws if the device or the precision is unknown, or cannot be had.
  explicit Target(const BuildOptions& options);

  /// The same device in another precision.
  Target in(Precision other) const;
  /// `precision`, or fp32 if this machine lacks its instructions.
  Precision in_effect() const { return missing_instructions.empty() ? precision : Precision::Fp32; }

  const backends::Definition* definition;
  int index;
  std::optional<size_t> workspace;
  Precision precision;
  /// Whether the options leave the precision of a 16-bit model to that model.
  bool leaves_precision_to_model;
  std::string_view missing_instructions;
  std::shared_ptr<const runtime::Backend> backend;

 private:
  void open();
};

/// Runs a program for a GPU on random inputs, and throws if a step's result is not the CPU's.
/// Returns a notice, which is empty if all went as it should.
std::string check_on_device(const runtime::Program& program, const Signature& signature,
                            const Shapes& usual, ThreadPool& pool, const Callbacks& callbacks);

}  // namespace ferrule::engine
