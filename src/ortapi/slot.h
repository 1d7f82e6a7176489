// One entry of the C table, and the guard that stands between C and the code behind it.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "ortapi/status.h"

namespace ferrule::ortapi {

template <size_t Size>
struct SlotName {
  // NOLINTNEXTLINE(google-explicit-constructor): a literal is written as a template's argument.
  constexpr SlotName(const char (&literal)[Size]) { std::copy_n(literal, Size, text); }
  char text[Size]{};
};

[[noreturn]] void refuse_null(size_t position);

/// A path as the rest of Ferrule takes it, which on Windows is in UTF-8.
struct PathArgument {
  explicit PathArgument(const OrtChar* path) {
    const std::u8string converted = std::filesystem::path(path).u8string();
    text.assign(converted.begin(), converted.end());
  }
  std::string text;
};

/// Converts a C argument to the type of the body's parameter. A reference, a string_view or a
/// PathArgument stands for a pointer that must not be null.
template <class Parameter, class Argument>
Parameter checked_argument(Argument argument, size_t position) {
  if constexpr (std::is_reference_v<Parameter>) {
    if (argument == nullptr) refuse_null(position);
    return *argument;
  } else {
    if constexpr (std::is_same_v<Parameter, std::string_view> ||
                  std::is_same_v<Parameter, PathArgument>) {
      if (argument == nullptr) refuse_null(position);
    }
    return Parameter{argument};
  }
}

/// A caller's array, which may be null only if it is empty.
template <class T>
std::span<T> array_of(T* first, size_t count, std::string_view what) {
  require(first != nullptr || count == 0, "the array of {} is null. Pass {} of them", what, count);
  return {first, count};
}

/// The same for an array of pointers, none of which may be null.
template <class T>
std::span<T* const> full_array_of(T* const* first, size_t count, std::string_view what) {
  const auto items = array_of(first, count, what);
  for (size_t i = 0; i < count; ++i) {
    require(items[i] != nullptr, "item {} of the {} is null. Set all {}", i, what, count);
  }
  return items;
}

template <SlotName Name, class Signature>
class Slot;

/// A slot has the layout of a function pointer. Until it is given a body, it reports that it is not
/// implemented or, if it cannot return a status, returns zero or an empty string.
template <SlotName Name, class Result, class... Arguments>
class Slot<Name, Result(Arguments...)> {
 public:
  /// `Body` is a lambda without captures, which reports failure by throwing. It returns a value
  /// only if the C function returns something other than a status of success.
  template <class Body>
  Slot& operator=(Body /*body*/) {
    function_ = [](Arguments... arguments) noexcept -> Result {
      try {
        return call<Body>(&Body::operator(), std::index_sequence_for<Arguments...>(), arguments...);
      } catch (...) {
        if constexpr (kGivesStatus) return status_of_exception(Name.text);
        return nothing();
      }
    };
    return *this;
  }

  /// For a hint that means nothing here: succeeds whatever it is given.
  void accept() {
    function_ = [](Arguments...) noexcept { return nothing(); };
  }

  /// For a Release function: deletes its argument.
  void deletes() {
    function_ = [](Arguments... object) noexcept { (delete object, ...); };
  }

  Result operator()(Arguments... arguments) const { return function_(arguments...); }

 private:
  static constexpr bool kGivesStatus = std::is_same_v<Result, OrtStatus*>;

  static Result nothing() {
    if constexpr (std::is_same_v<Result, const char*>) return "";
    return Result();
  }

  static Result missing(Arguments... /*arguments*/) noexcept {
    if constexpr (kGivesStatus) return status_of_missing(Name.text);
    return nothing();
  }

  template <class Body, class Given, class... Parameters, size_t... Index>
  static Result call(Given (Body::* /*body*/)(Parameters...) const,
                     std::index_sequence<Index...> /*positions*/, Arguments... arguments) {
    if constexpr (kGivesStatus && std::is_void_v<Given>) {
      Body()(checked_argument<Parameters>(arguments, Index + 1)...);
      return nullptr;
    } else {
      return Body()(checked_argument<Parameters>(arguments, Index + 1)...);
    }
  }

  Result (*function_)(Arguments...) noexcept = missing;
};

/// Slots whose signatures Ferrule does not know, or need not. Nearly every function of the API
/// returns a status, and one that takes no arguments can be called with any.
template <SlotName Name, size_t Count>
using FailingSlots = std::array<Slot<Name, OrtStatus*()>, Count>;

}  // namespace ferrule::ortapi
