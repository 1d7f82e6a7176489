// Names and other short texts: checking them, and putting them in errors.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace ferrule {

/// Such as ` Did you mean "image"?`, or nothing if no known name is near.
std::string suggestion_for(std::string_view name, std::span<const std::string_view> known);

/// The position of `name` among `known`. If it is not there, throws an error that calls it a
/// `what`, and lists the choices.
size_t choose_name(std::string_view what, std::string_view name,
                   std::span<const std::string_view> known);

std::string lower_case(std::string_view text);

/// Such as `"a", "b", "c" and 4 more`.
std::string some_names(std::span<const std::string> names);

/// Such as `"a", "b" or "c"`.
std::string one_of(std::span<const std::string> names);

}  // namespace ferrule
