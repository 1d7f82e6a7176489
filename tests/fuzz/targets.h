// What the fuzzers try: each reader of Ferrule's own, and whatever uses its result. A target may
// throw an Error; anything else is a fault.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "engine/file/source.h"
#include "ferrule/options.h"

namespace ferrule::fuzz {

/// An ONNX model, through to a run.
void try_onnx(std::string_view input);
/// An engine file, whose checksums are made valid; or its sections, as a protobuf message whose
/// field numbers are their kinds.
void try_engine(std::string_view input);
/// An .npy, .npz or .pb file.
void try_arrays(std::string_view input);
/// A Paddle.js model, and after a zero byte the content of each file beside it.
void try_paddlejs(std::string_view input);
/// A byte that says which columns are wanted, and a CSV file.
void try_table(std::string_view input);
/// A pipeline file in the working folder, up to where it would start.
void try_pipeline(std::string_view input);

/// Builds or loads, and runs on random inputs and on `given`.
void try_to_run(engine::Source source, const Values& given = {});

}  // namespace ferrule::fuzz
