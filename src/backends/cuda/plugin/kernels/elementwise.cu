#include "backends/cuda/plugin/kernels/maths.h"

namespace ferrule::cuda {
namespace {

template <int kWidth>
__global__ void evaluate_formula(const __grid_constant__ Formula work) {
  wait_for_inputs();
  if (thread_number() >= work.axes.count / kWidth) return;
  const uint32_t number = thread_number() * kWidth;
  const Position position(work.axes, number);
  // The latest result stays in registers. This array is indexed at run time, so it lies in local
  // memory.
  Floats<kWidth> kept[Formula::kMostTerms];
  Floats<kWidth> latest = repeated<kWidth>(0);
  for (int t = 0; t < work.term_count; ++t) {
    const auto value = [&](int operand) {
      if (operand >= 0) return operand == t - 1 ? latest : kept[operand];
      const View& input = work.inputs[~operand];
      if (kWidth > 1 && input.steps[work.axes.rank - 1] == 0) {
        return repeated<kWidth>(load_one(input.ref, position.in(input)));
      }
      return load<kWidth>(input.ref, position.in(input));
    };
    const Formula::Term& term = work.terms[t];
    const Floats<kWidth> first = value(term.first);
    latest = term.is_binary ? combined(term.op, first, value(term.second))
                            : activated(term.activation, first);
    if (term.is_kept) kept[t] = latest;
  }
  store(work.output, number, latest);
}

FERRULE_DEVICE void put(const Ref& to, int32_t index, int64_t value) {
  if (is_float(to.type)) return store_one(to, index, static_cast<float>(value));
  store_whole(to, index, value);
}

FERRULE_DEVICE void put(const Ref& to, int32_t index, float value) {
  if (is_float(to.type)) return store_one(to, index, value);
  if (to.type == DataType::Bool) return store_whole(to, index, value != 0);
  // ONNX leaves a number beyond the integer's range undefined, and C++ forbids it.
  store_whole(to, index, static_cast<int64_t>(fminf(fmaxf(value, -9e18F), 9e18F)));
}

FERRULE_DEVICE int64_t arithmetic(Exact::Op op, int64_t a, int64_t b) {
  // Unsigned, so that overflow wraps.
  const auto u = static_cast<uint64_t>(a);
  const auto v = static_cast<uint64_t>(b);
  if (op == Exact::Op::Min || op == Exact::Op::Max)
    return (a < b) == (op == Exact::Op::Min) ? a : b;
  return static_cast<int64_t>(op == Exact::Op::Add ? u + v : op == Exact::Op::Sub ? u - v : u * v);
}

FERRULE_DEVICE float arithmetic(Exact::Op op, float a, float b) {
  return op == Exact::Op::Floor ? floorf(a) : op == Exact::Op::Ceil ? ceilf(a) : powf(a, b);
}

template <class T>
__global__ void evaluate_exactly(const __grid_constant__ Exact work) {
  wait_for_inputs();
  using Op = Exact::Op;
  const uint32_t number = thread_number();
  if (number >= work.axes.count) return;
  const Position position(work.axes, number);
  const auto value = [&](int which) {
    const View& input = work.inputs[which];
    if (input.ref.data == nullptr) return T{0};
    return is_float(input.ref.type) ? static_cast<T>(load_one(input.ref, position.in(input)))
                                    : static_cast<T>(load_whole(input.ref, position.in(input)));
  };
  const auto answer = [&](bool truth) { store_whole(work.output, number, truth); };
  const T a = value(0);
  const T b = value(1);
  switch (work.op) {
    case Op::Cast:
      return put(work.output, number, a);
    case Op::Where:
      return put(work.output, number, a != 0 ? b : value(2));
    case Op::Not:
      return answer(a == 0);
    case Op::And:
      return answer(a != 0 && b != 0);
    case Op::Or:
      return answer(a != 0 || b != 0);
    case Op::Xor:
      return answer((a != 0) != (b != 0));
    case Op::Equal:
      return answer(a == b);
    case Op::Less:
      return answer(a < b);
    case Op::LessOrEqual:
      return answer(a <= b);
    case Op::Greater:
      return answer(a > b);
    case Op::GreaterOrEqual:
      return answer(a >= b);
    case Op::IsNaN:
      return answer(isnan(static_cast<float>(a)));
    default:
      return put(work.output, number, arithmetic(work.op, a, b));
  }
}

}  // namespace

cudaError_t launch(const Formula& work, cudaStream_t stream) {
  const int last = work.axes.rank - 1;
  bool packs = can_pack({work.output}) && work.axes.sizes[last] % kPack == 0;
  for (int i = 0; i < work.input_count; ++i) {
    packs &= work.inputs[i].steps[last] == 0 || can_pack(work.axes, work.inputs[i]);
  }
  return packs ? start(evaluate_formula<kPack>, work, work.axes.count / kPack, stream)
               : start(evaluate_formula<1>, work, work.axes.count, stream);
}

cudaError_t launch(const Exact& work, cudaStream_t stream) {
  return start(work.is_whole ? evaluate_exactly<int64_t> : evaluate_exactly<float>, work,
               work.axes.count, stream);
}

}  // namespace ferrule::cuda
