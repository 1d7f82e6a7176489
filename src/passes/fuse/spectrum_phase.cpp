// The phase of a Fourier transform, where PyTorch's exporters leave it to rounding.
//
// They write atan2(y, x), for a negative x, as atan(y / x) + pi if y > 0 and atan(y / x) - pi if
// not. That gives -pi where y is zero, and atan2 gives pi. The first bin of a real signal's
// spectrum has such a y in every frame, and vocoders feed the phase to layers that were trained on
// pi. ONNX Runtime gives pi only because its transform leaves a rounding error there. So where y is
// part of a transform, and thus defined only to rounding, a zero counts as positive.
#include <algorithm>
#include <numbers>

#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

bool is_part_of_a_spectrum(const Variable& variable) {
  constexpr std::string_view kSelecting[] = {"Gather",  "Reshape",   "Slice",    "Split",
                                             "Squeeze", "Transpose", "Unsqueeze"};
  const Node* node = variable.producer();
  while (node != nullptr &&
         std::ranges::any_of(kSelecting, [&](auto type) { return node->is(type); })) {
    node = node->input(0)->producer();
  }
  return node != nullptr && (node->is("STFT") || node->is("DFT"));
}

bool is_atan_of_quotient(const Variable& angle, const Variable* dividend) {
  const Node* atan = angle.producer();
  const Node* slope = atan != nullptr && atan->is("Atan") ? atan->input(0)->producer() : nullptr;
  return slope != nullptr && slope->is("Div") && slope->input(0) == dividend;
}

}  // namespace

void add_spectrum_phase(Rewriter& rewriter) {
  const Pattern y = Pattern().where(is_part_of_a_spectrum);
  const Pattern angle;
  const Pattern zero(0.0);
  const Pattern pi(std::numbers::pi);
  const Pattern other_pi(std::numbers::pi);
  rewriter.add(
      Pattern::op("Where", {Pattern::op("Greater", {y, zero}), angle + pi, angle - other_pi}),
      [=](const Match& m, Builder& add) -> Variable* {
        if (!is_atan_of_quotient(*m[angle], m[y])) return nullptr;
        return add("Where", {add("GreaterOrEqual", {m[y], m[zero]}), add("Add", {m[angle], m[pi]}),
                             add("Sub", {m[angle], m[other_pi]})});
      });
}

}  // namespace ferrule::passes
