// NumPy's .npy and .npz files.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/files.h"
#include "ferrule/tensor.h"

namespace ferrule::npy {

/// Whether the bytes begin as an .npy file does.
bool is_npy(std::span<const std::byte> bytes);
/// Whether the bytes begin as a zip archive does. An .npz file is one.
bool is_npz(std::span<const std::byte> bytes);

/// A copy of the array, in row-major order and this machine's byte order; text becomes UTF-8.
/// Arrays of Python objects, records and dates are refused.
Tensor read_npy(std::span<const std::byte> bytes);
/// Errors name the file.
Tensor load_npy(const std::string& path);

/// Arrays by name, in file order.
using Arrays = std::vector<std::pair<std::string, Tensor>>;

/// Reads what numpy.savez or numpy.savez_compressed wrote.
Arrays read_npz(std::span<const std::byte> bytes);
/// Errors name the file.
Arrays load_npz(const std::string& path);

/// Streams a tensor as an .npy file. Types that NumPy lacks are converted without loss: small
/// floats to float32, and small integers to 8 bits.
void write_npy(const Tensor& tensor, ByteSink sink);
/// Writes the file atomically.
void save_npy(const Tensor& tensor, const std::string& path);
/// Writes an uncompressed .npz file atomically, as numpy.savez would.
void save_npz(const Arrays& arrays, const std::string& path);

}  // namespace ferrule::npy
