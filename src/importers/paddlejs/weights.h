// The values of a model's variables: inline, in numbered chunks, or in a file each.
#pragma once

#include "formats/onnx/external_data.h"
#include "importers/paddlejs/description.h"

namespace ferrule::paddlejs {

/// Gives a value, in NCHW order, to each source that has inline data or is persistable. Files are
/// opened only if one of those has no data, and all that are known to be needed are asked for
/// before a missing one is reported.
void load_weights(Description& model, const onnx::ExternalFiles& files);

}  // namespace ferrule::paddlejs
