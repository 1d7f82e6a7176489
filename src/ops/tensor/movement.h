// Copying elements of any type, and tracking their symbolic values during shape inference.
#pragma once

#include <cstring>
#include <optional>

#include "base/tensors.h"
#include "ops/operator.h"

namespace ferrule::ops {

/// Copies runs of a fixed length between two tensors of one type. It is for inner loops, where
/// copy_elements() would spend longer on checks than on a short run.
class RunCopier {
 public:
  RunCopier(const Tensor& from, Tensor& to, int64_t length);

  /// Offsets are in elements, and are not checked.
  void operator()(int64_t from_offset, int64_t to_offset) const {
    const std::byte* source = from_bytes_ + from_offset * element_bytes_;
    std::byte* target = to_bytes_ + to_offset * element_bytes_;
    if (run_bytes_ == 4) {
      std::memcpy(target, source, 4);
    } else if (run_bytes_ == 8) {
      std::memcpy(target, source, 8);
    } else if (run_bytes_ > 0) {
      std::memcpy(target, source, run_bytes_);
    } else {
      copy_elements(from_, from_offset, to_, to_offset, length_);
    }
  }

 private:
  const Tensor& from_;
  Tensor& to_;
  const std::byte* from_bytes_;
  std::byte* to_bytes_;
  int64_t length_;
  int64_t element_bytes_;
  int64_t run_bytes_;  ///< 0 for strings.
};

/// Copies `count` positions along `axis` between tensors that agree in every other axis.
void copy_along(size_t axis, const Tensor& from, int64_t from_start, Tensor& to, int64_t to_start,
                int64_t count);

/// A read-only scalar that is zero, false or the empty string. It allocates nothing.
Tensor zero_scalar(DataType type);

/// Sets every element of `to` to element `index` of `from`.
void fill_with(const Tensor& from, int64_t index, Tensor& to);

/// The shape of a fact whose elements are few enough to follow at build.
std::optional<Shape> trackable_shape(const Fact& fact);

/// Sets an output's tracked elements to those of input 0, if it has any, as copy_strided() would
/// read them. Call set_shape() first.
void track_strided(Inference& rule, size_t output, int64_t offset, const Ints& strides);

}  // namespace ferrule::ops
