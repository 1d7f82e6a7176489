// The values of a model's variables: inline, in numbered chunks, or in a file each.
#pragma once

#include "formats/onnx/external_data.h"
#include "importers/paddlejs/description.h"

namespace ferrule::paddlejs {

/// Loads, in NCHW order, each source variable that has inline data or is persistable. Files are
/// opened only if one of those variables has no inline data. Every file known to be needed is
/// requested before a missing one is reported.
void load_weights(Description& model, const onnx::ExternalFiles& files);

}  // namespace ferrule::paddlejs
