// The back end that an engine's options ask for.
#pragma once

#include <memory>

#include "engine/signature.h"
#include "runtime/program.h"

namespace ferrule::engine {

/// What the stand-ins for ONNX Runtime ask of a GPU for its use_tf32: a 16-bit model's own
/// precision, as when none is given, and "tf32" for any other model.
constexpr const char* kModelOrTf32 = "model-or-tf32";

/// Whether the options leave the precision of a 16-bit model to that model.
bool leaves_precision_to_model(const BuildOptions& options);

/// With "fp32" and "cpu" for a precision and a device that are not given.
BuildOptions with_defaults(BuildOptions options);

/// Whether a device of this name takes the precision at all.
bool takes_precision(std::string_view device, std::string_view precision);

/// The options' precision, or "fp32" if this CPU lacks its instructions.
std::string precision_in_effect(const BuildOptions& options);

/// Throws if the device or the precision is unknown, or cannot be had.
std::shared_ptr<const runtime::Backend> open_backend(const BuildOptions& given);

/// Runs a program for a GPU on made-up inputs, and throws if a step's result is not the CPU's.
/// Returns a notice, which is empty if all went as it should.
std::string check_on_device(const runtime::Program& program, const Signature& signature,
                            const Shapes& usual, ThreadPool& pool);

}  // namespace ferrule::engine
