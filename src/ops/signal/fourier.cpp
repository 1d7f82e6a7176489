#include "ops/signal/fourier.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace ferrule::ops {
namespace {

constexpr int64_t kLargestRadix = 31;

bool has_small_factors(int64_t length) {
  for (int64_t radix = 2; radix <= kLargestRadix; ++radix) {
    while (length % radix == 0) length /= radix;
  }
  return length == 1;
}

/// exp(-2 pi i * index / count), exact at the quarter turns.
template <class T>
Complex<T> root_of_unity(int64_t index, int64_t count) {
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(4 * index % count) / static_cast<double>(count);
  Complex<T> root{static_cast<T>(std::cos(angle)), static_cast<T>(-std::sin(angle))};
  for (int64_t turn = 0; turn < 4 * index / count; ++turn) root = {root.imaginary, -root.real};
  return root;
}

}  // namespace

template <class T>
Fourier<T>::Fourier(Call& call, int64_t length)
    : length_(length),
      size_(has_small_factors(length)
                ? length
                : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)))),
      data_(call.scratch<Complex<T>>(size_)),
      spare_(call.scratch<Complex<T>>(size_)),
      roots_(call.scratch<Complex<T>>(size_)) {
  for (int64_t i = 0; i < size_; ++i) roots_[i] = root_of_unity<T>(i, size_);
  if (size_ == length_) return;

  chirp_ = call.scratch<Complex<T>>(length_);
  chirp_spectrum_ = call.scratch<Complex<T>>(size_);
  std::fill_n(data_, size_, Complex<T>{});
  for (int64_t i = 0, square = 0; i < length_; square = (square + 2 * i + 1) % (2 * length_), ++i) {
    chirp_[i] = root_of_unity<T>(square, 2 * length_);
    data_[i] = data_[(size_ - i) % size_] = chirp_[i].conjugate();
  }
  run_stages();
  const T scale = 1 / static_cast<T>(size_);
  for (int64_t i = 0; i < size_; ++i) chirp_spectrum_[i] = data_[i] * scale;
}

template <class T>
const Complex<T>* Fourier<T>::transform() {
  if (chirp_ == nullptr) {
    run_stages();
    return data_;
  }
  for (int64_t i = 0; i < size_; ++i) data_[i] = i < length_ ? data_[i] * chirp_[i] : Complex<T>{};
  run_stages();
  // The inverse FFT is computed as conj(FFT(conj(x))).
  for (int64_t i = 0; i < size_; ++i) data_[i] = (data_[i] * chirp_spectrum_[i]).conjugate();
  run_stages();
  for (int64_t i = 0; i < length_; ++i) data_[i] = data_[i].conjugate() * chirp_[i];
  return data_;
}

// A mixed-radix Cooley-Tukey FFT in Stockham's autosort order: each pass writes to the other
// buffer, so no bit-reversal permutation is needed.
template <class T>
void Fourier<T>::run_stages() {
  int64_t radix = 2;
  for (int64_t done = 1; done < size_; done *= radix, std::swap(data_, spare_)) {
    while (size_ / done % radix != 0) ++radix;
    const int64_t gap = size_ / radix;
    for (int64_t start = 0; start < gap; start += done) {
      const Complex<T>* from = data_ + start;
      Complex<T>* to = spare_ + start * radix;
      if (radix == 2) {
        for (int64_t i = 0; i < done; ++i) {
          to[i] = from[i] + from[gap + i];
          to[done + i] = (from[i] - from[gap + i]) * roots_[start];
        }
        continue;
      }
      for (int64_t i = 0; i < done; ++i) odd_butterfly(radix, from + i, gap, to + i, done, start);
    }
  }
}

// Inputs j and radix - j are multiplied by conjugate roots, and so are outputs k and radix - k.
// Handling them in pairs needs a quarter of the multiplications.
template <class T>
void Fourier<T>::odd_butterfly(int64_t radix, const Complex<T>* from, int64_t gap, Complex<T>* to,
                               int64_t step, int64_t start) const {
  Complex<T> total = from[0];
  for (int64_t k = 1; k <= radix / 2; ++k) {
    total = total + (from[k * gap] + from[(radix - k) * gap]);
    Complex<T> even = from[0];
    Complex<T> odd{};
    for (int64_t j = 1, turn = k; j <= radix / 2; ++j, turn += turn + k < radix ? k : k - radix) {
      const Complex<T> a = from[j * gap];
      const Complex<T> b = from[(radix - j) * gap];
      even = even + (a + b) * roots_[turn * gap].real;
      odd = odd + (a - b) * roots_[turn * gap].imaginary;
    }
    odd = {-odd.imaginary, odd.real};
    to[k * step] = (even + odd) * roots_[start * k];
    to[(radix - k) * step] = (even - odd) * roots_[start * (radix - k)];
  }
  to[0] = total;
}

template class Fourier<float>;
template class Fourier<double>;

}  // namespace ferrule::ops
