// The header of an .npy file: a Python dictionary, as text.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "ferrule/shape.h"

namespace ferrule::npy {

constexpr std::string_view kMagic = "\x93NUMPY";

struct Header {
  /// Such as "<f4": the byte order, the kind of element, and its size.
  std::string description;
  bool fortran_order = false;
  Shape shape;
};

/// Parses the header of a file that starts with kMagic, and removes it from the front of `file`.
Header take_header(std::string_view& file);

/// Returns the bytes that come before the elements.
std::string write_header(const Header& header);

}  // namespace ferrule::npy
