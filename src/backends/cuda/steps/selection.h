#pragma once

#include "passes/rewriter.h"

namespace ferrule::cuda {

/// Splits NonMaxSuppression and NonZero in two. The first part has a size that is known before the
/// run, so it goes in a CUDA graph. The second needs only one count on the host.
void add_selections(passes::Rewriter& rewriter);

}  // namespace ferrule::cuda
