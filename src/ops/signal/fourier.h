#pragma once

#include <cstdint>

#include "ops/call.h"

namespace ferrule::ops {

/// Not std::complex, whose header is slow to compile and whose product is slow to run.
struct Complex {
  double real;
  double imaginary;

  Complex conjugate() const { return {real, -imaginary}; }
  friend Complex operator+(Complex a, Complex b) {
    return {a.real + b.real, a.imaginary + b.imaginary};
  }
  friend Complex operator-(Complex a, Complex b) {
    return {a.real - b.real, a.imaginary - b.imaginary};
  }
  friend Complex operator*(Complex a, Complex b) {
    return {a.real * b.real - a.imaginary * b.imaginary,
            a.real * b.imaginary + a.imaginary * b.real};
  }
};

/// The forward discrete Fourier transform of one length, in O(n log n) whatever its factors are.
/// Its tables are in the call's scratch memory.
class Fourier {
 public:
  Fourier(Call& call, int64_t length);

  /// Where to put the signal before each transform().
  Complex* signal() { return data_; }
  /// The spectrum, which lasts until the signal is next written.
  const Complex* transform();

 private:
  /// Transforms `size_` elements of `data_`.
  void run_stages();

  int64_t length_;
  /// The length if its factors are small. Otherwise the transform is a convolution with a chirp
  /// (Bluestein's algorithm), and this is a power of two that holds it.
  int64_t size_;
  Complex* data_;
  Complex* spare_;
  Complex* roots_;
  Complex* chirp_ = nullptr;
  Complex* chirp_spectrum_ = nullptr;
};

}  // namespace ferrule::ops
