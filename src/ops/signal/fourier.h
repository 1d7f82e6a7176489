#pragma once

#include <cstdint>

#include "ops/call.h"

namespace ferrule::ops {

/// Replaces std::complex, whose header is slow to compile and whose multiplication is slow to run.
template <class T>
struct Complex {
  T real;
  T imaginary;

  Complex conjugate() const { return {real, -imaginary}; }
  friend Complex operator+(Complex a, Complex b) {
    return {a.real + b.real, a.imaginary + b.imaginary};
  }
  friend Complex operator-(Complex a, Complex b) {
    return {a.real - b.real, a.imaginary - b.imaginary};
  }
  friend Complex operator*(Complex a, T b) { return {a.real * b, a.imaginary * b}; }
  friend Complex operator*(Complex a, Complex b) {
    return {a.real * b.real - a.imaginary * b.imaginary,
            a.real * b.imaginary + a.imaginary * b.real};
  }
};

/// A forward FFT of one length, in O(n log n) for any length: mixed-radix Cooley-Tukey, or
/// Bluestein's algorithm if the length has a large prime factor. Its tables are in the call's
/// scratch memory.
template <class T>
class Fourier {
 public:
  Fourier(Call& call, int64_t length);

  /// Where to put the signal before each transform().
  Complex<T>* signal() { return data_; }
  /// The spectrum, which lasts until the signal is next written.
  const Complex<T>* transform();

 private:
  /// Transforms `size_` elements of `data_`.
  void run_stages();
  /// One butterfly of an odd `radix`. It reads every `gap`th element and writes every `step`th,
  /// multiplying output k by the twiddle factor of index `start * k`.
  void odd_butterfly(int64_t radix, const Complex<T>* from, int64_t gap, Complex<T>* to,
                     int64_t step, int64_t start) const;

  int64_t length_;
  /// The length if its factors are small. Otherwise the transform is a convolution with a chirp
  /// (Bluestein's algorithm), and this is a power of two that holds it.
  int64_t size_;
  Complex<T>* data_;
  Complex<T>* spare_;
  Complex<T>* roots_;
  Complex<T>* chirp_ = nullptr;
  Complex<T>* chirp_spectrum_ = nullptr;
};

}  // namespace ferrule::ops
