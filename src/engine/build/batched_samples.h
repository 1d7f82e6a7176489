// Checks the calibration samples that a build is given, and splits batches into single samples.
#pragma once

#include <span>
#include <vector>

#include "engine/signature.h"

namespace ferrule::engine {

/// The samples in one entry, which share its memory. Throws if there are none, or if one is not
/// finite or does not fit the model. An axis 0 that the model leaves free is taken for a batch if
/// its name or a limit says so, or if the entry `is_alone`.
std::vector<Values> samples_in(const Values& entry, bool is_alone, const Signature& signature,
                               const BuildOptions& options);

/// The samples of all the entries. An error gives the entry's position.
std::vector<Values> unbatched_samples(std::span<const Values> entries, const Signature& signature,
                                      const BuildOptions& options);

}  // namespace ferrule::engine
