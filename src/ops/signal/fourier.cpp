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
Complex root_of_unity(int64_t index, int64_t count) {
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(4 * index % count) / static_cast<double>(count);
  Complex root{std::cos(angle), -std::sin(angle)};
  for (int64_t turn = 0; turn < 4 * index / count; ++turn) root = {root.imaginary, -root.real};
  return root;
}

}  // namespace

Fourier::Fourier(Call& call, int64_t length)
    : length_(length),
      size_(has_small_factors(length)
                ? length
                : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)))),
      data_(call.scratch<Complex>(size_)),
      spare_(call.scratch<Complex>(size_)),
      roots_(call.scratch<Complex>(size_)) {
  for (int64_t i = 0; i < size_; ++i) roots_[i] = root_of_unity(i, size_);
  if (size_ == length_) return;

  chirp_ = call.scratch<Complex>(length_);
  chirp_spectrum_ = call.scratch<Complex>(size_);
  std::fill_n(data_, size_, Complex{});
  for (int64_t i = 0, square = 0; i < length_; square = (square + 2 * i + 1) % (2 * length_), ++i) {
    chirp_[i] = root_of_unity(square, 2 * length_);
    data_[i] = data_[(size_ - i) % size_] = chirp_[i].conjugate();
  }
  run_stages();
  const Complex scale{1 / static_cast<double>(size_), 0};
  for (int64_t i = 0; i < size_; ++i) chirp_spectrum_[i] = data_[i] * scale;
}

const Complex* Fourier::transform() {
  if (chirp_ == nullptr) {
    run_stages();
    return data_;
  }
  for (int64_t i = 0; i < size_; ++i) data_[i] = i < length_ ? data_[i] * chirp_[i] : Complex{};
  run_stages();
  // The inverse transform is the forward one between two conjugations.
  for (int64_t i = 0; i < size_; ++i) data_[i] = (data_[i] * chirp_spectrum_[i]).conjugate();
  run_stages();
  for (int64_t i = 0; i < length_; ++i) data_[i] = data_[i].conjugate() * chirp_[i];
  return data_;
}

// Stockham's ordering: each stage writes to the other buffer, and no permutation is left over.
void Fourier::run_stages() {
  int64_t radix = 2;
  for (int64_t done = 1; done < size_; done *= radix, std::swap(data_, spare_)) {
    while (size_ / done % radix != 0) ++radix;
    const int64_t gap = size_ / radix;
    for (int64_t start = 0; start < gap; start += done) {
      const Complex* from = data_ + start;
      Complex* to = spare_ + start * radix;
      if (radix == 2) {
        for (int64_t i = 0; i < done; ++i) {
          to[i] = from[i] + from[gap + i];
          to[done + i] = (from[i] - from[gap + i]) * roots_[start];
        }
        continue;
      }
      for (int64_t k = 0; k < radix; ++k, to += done) {
        for (int64_t i = 0; i < done; ++i) {
          Complex sum = from[i];
          for (int64_t j = 1, turn = k; j < radix;
               ++j, turn += k - (turn + k < radix ? 0 : radix)) {
            sum = sum + from[j * gap + i] * roots_[turn * gap];
          }
          to[i] = sum * roots_[start * k];
        }
      }
    }
  }
}

}  // namespace ferrule::ops
