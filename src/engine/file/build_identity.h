// What tells one build of the library from another. cmake/BuildIdentity.cmake defines these.
#pragma once

namespace ferrule::engine {

/// Such as "0.1.0".
extern const char* const kRelease;
/// A hash of the library's sources. A cache made from other sources may mean something else by the
/// same operators and packed weights, even under the same release number.
extern const char* const kSourceHash;

}  // namespace ferrule::engine
