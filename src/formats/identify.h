// Telling users what a file is when it is not what they took it for.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

namespace ferrule {

/// If the bytes are of a kind that is often mistaken for a model, what they are and what to do:
/// words that follow "it is", such as "a Git LFS pointer, not the file itself; fetch it with ...".
std::optional<std::string> identify_foreign(std::span<const std::byte> bytes);

bool is_lfs_pointer(std::span<const std::byte> bytes);

}  // namespace ferrule
