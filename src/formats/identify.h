// Recognising files that users mistake for a model, to give them a useful error.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

namespace ferrule {

/// If the bytes are of such a kind, says what they are and what to do. The words follow "it is", as
/// in "a Git LFS pointer, not the file itself; fetch it with ...".
std::optional<std::string> identify_foreign(std::span<const std::byte> bytes);

bool is_lfs_pointer(std::span<const std::byte> bytes);

}  // namespace ferrule
