// What cuDNN's operations compute, on the host.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "standin.h"

namespace standin {

/// Sizes and strides are for the count, the channels, the height and the width, or for the batch,
/// the heads, the rows and the columns.
struct Tensor4 {
  size_t size() const { return at(sizes[0] - 1, sizes[1] - 1, sizes[2] - 1, sizes[3] - 1) + 1; }
  size_t bytes() const { return data == nullptr ? 0 : size() * Numbers{data, type}.element_size(); }
  int64_t at(int64_t n, int64_t c, int64_t h, int64_t w) const {
    return n * strides[0] + c * strides[1] + h * strides[2] + w * strides[3];
  }
  std::vector<float> read(bool as_tf32 = false) const {
    return Numbers{data, type}.read(data == nullptr ? 0 : size(), as_tf32);
  }

  cudaDataType_t type;
  std::array<int64_t, 4> sizes;
  std::array<int64_t, 4> strides;
  const void* data = nullptr;
};

struct Attending {
  void operator()() const {
    const std::vector<float> queries = q.read();
    const std::vector<float> keys = k.read();
    const std::vector<float> values = v.read();
    std::vector<float> weights(k.sizes[2]);
    std::vector<float> sums(v.sizes[3]);
    for (int64_t i = 0; i < q.sizes[0] * q.sizes[1] * q.sizes[2]; ++i) {
      const int64_t row = i % q.sizes[2];
      const int64_t head = i / q.sizes[2] % q.sizes[1];
      const int64_t n = i / q.sizes[2] / q.sizes[1];
      for (int64_t key = 0; key < k.sizes[2]; ++key) {
        const float* first = &queries[q.at(n, head, row, 0)];
        weights[key] = scale * std::inner_product(first, first + q.sizes[3],
                                                  &keys[k.at(n, head, key, 0)], 0.F);
      }
      const float most = std::ranges::max(weights);
      float total = 0;
      std::ranges::fill(sums, 0);
      for (int64_t key = 0; key < k.sizes[2]; ++key) {
        total += weights[key] = std::exp(weights[key] - most);
        add_scaled(sums, &values[v.at(n, head, key, 0)], weights[key]);
      }
      for (int64_t c = 0; c < v.sizes[3]; ++c) {
        Numbers{y.data, y.type}.write(y.at(n, head, row, c), sums[c] / total);
      }
    }
  }

  Tensor4 q;
  Tensor4 k;
  Tensor4 v;
  Tensor4 y;
  float scale;
};

struct Convolving {
  enum class Relu : uint8_t { None, KeepsNan, LosesNan };

  int64_t groups() const { return x.sizes[1] / w.sizes[1]; }

  bool is_valid() const {
    bool fits = x.type == w.type && x.type == y.type && x.sizes[0] == y.sizes[0] &&
                x.sizes[1] % w.sizes[1] == 0 && y.sizes[1] == w.sizes[0] &&
                w.sizes[0] % groups() == 0;
    for (size_t axis = 0; axis < 2; ++axis) {
      const int64_t room = x.sizes.at(axis + 2) + 2 * pads.at(axis) -
                           ((w.sizes.at(axis + 2) - 1) * dilations.at(axis) + 1);
      fits &= room >= 0 && y.sizes.at(axis + 2) == room / strides.at(axis) + 1;
    }
    return fits;
  }

  void operator()() const {
    const std::vector<float> image = x.read(as_tf32);
    const std::vector<float> weights = by_tap(w.read(as_tf32));
    const std::vector<float> others = addend.read();
    const std::vector<float> shifts = bias.read();
    std::vector<float> sums(w.sizes[0] / groups());
    for (int64_t i = 0; i < y.sizes[0] * y.sizes[2] * y.sizes[3] * groups(); ++i) {
      const int64_t group = i % groups();
      const int64_t column = i / groups() % y.sizes[3];
      const int64_t row = i / groups() / y.sizes[3] % y.sizes[2];
      const int64_t n = i / groups() / y.sizes[3] / y.sizes[2];
      sum_window(image, weights, {n, group, row, column}, sums);
      for (int64_t k = 0; k < std::ssize(sums); ++k) {
        const int64_t filter = group * std::ssize(sums) + k;
        const float value = sums[k] +
                            (others.empty() ? 0 : others[addend.at(n, filter, row, column)]) +
                            (shifts.empty() ? 0 : shifts[filter]);
        const bool is_cut = relu == Relu::LosesNan ? !(value > 0) : relu != Relu::None && value < 0;
        Numbers{y.data, y.type}.write(y.at(n, filter, row, column), is_cut ? 0 : value);
      }
    }
  }

  /// Height x width x channels x filters.
  std::vector<float> by_tap(const std::vector<float>& given) const {
    std::vector<float> ordered(given.size());
    for (int64_t i = 0; i < std::ssize(ordered); ++i) {
      const int64_t tap = i / w.sizes[0] / w.sizes[1];
      ordered[i] = given[w.at(i % w.sizes[0], i / w.sizes[0] % w.sizes[1], tap / w.sizes[3],
                              tap % w.sizes[3])];
    }
    return ordered;
  }

  void sum_window(const std::vector<float>& image, const std::vector<float>& weights,
                  const std::array<int64_t, 4>& place, std::vector<float>& sums) const {
    const auto [n, group, row, column] = place;
    std::ranges::fill(sums, 0);
    for (int64_t tap = 0; tap < w.sizes[2] * w.sizes[3]; ++tap) {
      const int64_t h = row * strides[0] - pads[0] + tap / w.sizes[3] * dilations[0];
      const int64_t v = column * strides[1] - pads[1] + tap % w.sizes[3] * dilations[1];
      if (h < 0 || h >= x.sizes[2] || v < 0 || v >= x.sizes[3]) continue;
      for (int64_t c = 0; c < w.sizes[1]; ++c) {
        add_scaled(sums, &weights[(tap * w.sizes[1] + c) * w.sizes[0] + group * std::ssize(sums)],
                   image[x.at(n, group * w.sizes[1] + c, h, v)]);
      }
    }
  }

  Tensor4 x;
  Tensor4 w;
  Tensor4 y;
  Tensor4 addend;
  Tensor4 bias;
  std::array<int64_t, 2> pads;
  std::array<int64_t, 2> strides;
  std::array<int64_t, 2> dilations;
  Relu relu = Relu::None;
  bool as_tf32 = false;
};

}  // namespace standin
