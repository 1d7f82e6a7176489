// DFT and STFT.
#include <algorithm>

#include "base/convert.h"
#include "ops/nn/checks.h"
#include "ops/signal/fourier.h"

namespace ferrule::ops {
namespace {

/// The last axis of a signal holds a real number, or the two parts of a complex one.
void check_parts(const Dim& parts) {
  require(!differs(parts, 1) || !differs(parts, 2),
          "the last axis must have size 1 (real) or 2 (complex), not {}", parts);
}

void check_positive(const Dim& value, std::string_view what) {
  require(!value.is_constant() || value.value() > 0, "{} must be positive, not {}", what, value);
}

template <class T>
Complex<T> load_sample(const T* at, int64_t parts) {
  return {at[0], parts == 2 ? at[1] : 0};
}

/// For a real signal, the first and the middle frequencies are real too. Rounding errors there
/// would turn a phase of pi into -pi.
bool is_real_frequency(int64_t index, int64_t length) { return index == 0 || 2 * index == length; }

class DiscreteFourierTransform final : public Operator {
 public:
  explicit DiscreteFourierTransform(const Node& node)
      : default_axis_(node.opset < 20 ? node.attributes.integer("axis", 1) : -2),
        is_inverse_(node.attributes.flag("inverse")),
        is_one_sided_(node.attributes.flag("onesided")) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    Dims shape = rule.shape(0);
    require(shape.size() >= 2, "the input needs at least two axes, but its shape is {}", shape);
    check_parts(shape.back());
    require(!is_one_sided_ || is_inverse_ || !shape.back().is(2),
            "a one-sided transform needs a real signal");
    shape.back() = makes_real() ? 1 : 2;
    const Dim given_axis = rule.has(2) ? scalar_element(rule, 2, "axis") : default_axis_;
    if (!given_axis.is_constant()) {
      std::fill(shape.begin(), shape.end() - 1, Dim());
    } else {
      Dim& size = shape[signal_axis(given_axis.value(), shape.size())];
      const Dim natural = makes_real() ? (size - 1) * 2 : size;
      const Dim length = rule.has(1) ? scalar_element(rule, 1, "dft_length") : natural;
      check_positive(length, "the length of the transform");
      size = is_one_sided_ && !is_inverse_ ? floor_div(length, Dim(2)) + 1 : length;
    }
    rule.set_shape(0, shape);
  }

  void run(Call& call) const override {
    dispatch_real(call.input(0).type(), [&]<class T>() { run_as<T>(call); });
  }

 private:
  bool makes_real() const { return is_inverse_ && is_one_sided_; }

  static size_t signal_axis(int64_t given, size_t rank) {
    const size_t axis = normalize_axis(given, rank);
    require(axis + 1 < rank, "the last axis holds real and imaginary parts, not a signal");
    return axis;
  }

  template <class T>
  void run_as(Call& call) const {
    const Shape& in = call.input(0).shape();
    const Shape& out = call.output(0).shape();
    const size_t axis =
        signal_axis(call.has(2) ? element_as<int64_t>(call.input(2)) : default_axis_, in.size());
    const int64_t natural = makes_real() ? out[axis] : in[axis];
    const int64_t length = call.has(1) ? element_as<int64_t>(call.input(1)) : natural;
    const int64_t used = std::min(in[axis], makes_real() ? length / 2 + 1 : length);
    const int64_t inner = product(in, axis + 1, in.size() - 1);
    // The inverse FFT is computed as conj(FFT(conj(x))).
    const T sign = is_inverse_ ? -1 : 1;
    const T divisor = is_inverse_ ? static_cast<T>(length) : 1;
    const T* x = call.read<T>(0);
    T* y = call.write<T>(0);
    Fourier<T> fourier(call, length);
    for (int64_t line = 0; line < product(in, 0, axis) * inner; ++line) {
      const int64_t from = line / inner * in[axis] * inner + line % inner;
      Complex<T>* signal = fourier.signal();
      std::fill_n(signal, length, Complex<T>{});
      for (int64_t i = 0; i < used; ++i) {
        signal[i] = load_sample(x + (from + i * inner) * in.back(), in.back());
        signal[i].imaginary *= sign;
        if (makes_real() && i > 0) signal[length - i] = signal[i].conjugate();
      }
      const Complex<T>* spectrum = fourier.transform();
      const int64_t to = line / inner * out[axis] * inner + line % inner;
      for (int64_t i = 0; i < out[axis]; ++i) {
        T* at = y + (to + i * inner) * out.back();
        at[0] = spectrum[i].real / divisor;
        if (makes_real()) continue;
        const bool is_real = in.back() == 1 && is_real_frequency(i, length);
        at[1] = is_real ? 0 : sign * spectrum[i].imaginary / divisor;
      }
    }
  }

  int64_t default_axis_;
  bool is_inverse_;
  bool is_one_sided_;
};

class ShortTimeFourierTransform final : public Operator {
 public:
  explicit ShortTimeFourierTransform(const Node& node)
      : is_one_sided_(node.attributes.flag("onesided", true)) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    const Dims& signal = rule.shape(0);
    // PyTorch's exporter leaves the last axis off a real signal.
    if (signal.size() != 2) check_parts(rule.shape(0, 3)[2]);
    Dim length = rule.has(kLength) ? scalar_element(rule, kLength, "frame_length") : signal[1];
    if (rule.has(kWindow)) {
      const Dim& size = rule.shape(kWindow, 1)[0];
      length = rule.has(kLength) ? unify(length, size, "frame_length and the window's size") : size;
    }
    const Dim step = scalar_element(rule, kStep, "frame_step");
    check_positive(length, "the frame length");
    check_positive(step, "frame_step");
    const Dim slack = signal[1] - length;
    require(!slack.is_constant() || slack.value() >= 0,
            "a signal of {} samples is shorter than one frame of {}", signal[1], length);
    rule.set_shape(0, {signal[0], floor_div(slack, step) + 1,
                       is_one_sided_ ? floor_div(length, Dim(2)) + 1 : length, 2});
  }

  void run(Call& call) const override {
    const Shape& in = call.input(0).shape();
    const Shape& out = call.output(0).shape();
    const int64_t parts = product(in, 2, in.size());
    const auto step = element_as<int64_t>(call.input(kStep));
    int64_t length = call.has(kLength) ? element_as<int64_t>(call.input(kLength)) : in[1];
    if (call.has(kWindow)) length = call.input(kWindow).size();
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      const T* window = call.has(kWindow) ? call.read<T>(kWindow) : nullptr;
      T* y = call.write<T>(0);
      // In float32 the faint terms of a steady signal often cancel to exactly zero, and a vocoder
      // that divides one part by the other to get the phase then gives NaN.
      Fourier<double> fourier(call, length);
      for (int64_t frame = 0; frame < out[0] * out[1]; ++frame) {
        const T* from = x + (frame / out[1] * in[1] + frame % out[1] * step) * parts;
        Complex<double>* signal = fourier.signal();
        for (int64_t i = 0; i < length; ++i) {
          const Complex<T> sample = load_sample(from + i * parts, parts);
          signal[i] = {sample.real, sample.imaginary};
          if (window != nullptr) signal[i] = signal[i] * static_cast<double>(window[i]);
        }
        const Complex<double>* spectrum = fourier.transform();
        for (int64_t i = 0; i < out[2]; ++i) {
          const bool is_real = parts == 1 && is_real_frequency(i, length);
          *y++ = static_cast<T>(spectrum[i].real);
          *y++ = is_real ? 0 : static_cast<T>(spectrum[i].imaginary);
        }
      }
    });
  }

 private:
  static constexpr size_t kStep = 1;
  static constexpr size_t kWindow = 2;
  static constexpr size_t kLength = 3;

  bool is_one_sided_;
};

const Registration kTransformOperators{
    {"DFT", make<DiscreteFourierTransform>},
    {"STFT", make<ShortTimeFourierTransform>},
};

}  // namespace
}  // namespace ferrule::ops
