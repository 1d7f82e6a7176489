// NumPy arrays as tensors, and back. Everything here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <vector>

#include "ferrule/tensor.h"

namespace ferrule::python {

namespace nb = nanobind;

/// Keeps alive the arrays whose memory zero-copy tensors borrow.
using Lenders = std::vector<nb::object>;

/// Call once, before any other function here.
void import_numpy();

bool is_array(nb::handle object);

/// None for Undefined, and `object` for strings.
nb::object to_dtype(DataType type);
/// Throws for a dtype that ONNX does not have.
DataType from_dtype(nb::handle dtype);

/// A tensor of the array's type that borrows its memory, or that of a copy where the layout does
/// not allow that. It is valid for as long as `lenders` is.
Tensor from_array(nb::handle array, Lenders& lenders);

/// An object that keeps the tensor alive.
nb::capsule keeper_of(Tensor tensor);

/// An array that shares the memory of a tensor, which must own it.
nb::object to_array(Tensor tensor);
/// An array with its own copy of the elements.
nb::object copy_to_array(const Tensor& tensor);

/// Texts need not be valid UTF-8: other bytes pass both ways as lone surrogates, as in file names.
nb::object to_text(const std::string& text);
/// Takes a str or bytes.
std::string from_text(nb::handle text);

nb::list to_texts(const std::vector<std::string>& texts);
std::vector<std::string> from_texts(nb::handle texts);

}  // namespace ferrule::python
