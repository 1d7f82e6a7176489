#include "backends/gpu/checking.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "base/convert.h"
#include "base/data_type.h"
#include "base/tensors.h"
#include "ops/builder.h"
#include "ops/fused/fused.h"
#include "runtime/executor.h"

namespace ferrule::gpu {
namespace {

/// Runs the node alone on the CPU back end, and returns the outputs that are not omitted.
std::vector<Value> results_on_cpu(const ir::Node& node, std::span<const Value> operands,
                                  std::span<const ir::ConstantPtr> constants,
                                  const Backend& backend, ThreadPool& pool) {
  const auto graph = std::make_shared<ir::Graph>();
  std::vector<ir::Variable*> inputs(operands.size());
  std::vector<Value> arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (constants[i]) {
      inputs[i] = graph->add_constant("constant", constants[i]);
    } else if (operands[i].is_tensor()) {
      inputs[i] = graph->inputs.emplace_back(graph->add_variable("input"));
      inputs[i]->fact = ir::Fact::of(operands[i]);
      arguments.push_back(operands[i]);
    }
  }
  std::vector<bool> wanted;
  for (const ir::Variable* output : node.outputs()) wanted.push_back(output != nullptr);
  ops::Builder add(*graph);
  // The CPU's kernels add a residual only before the activation.
  ir::Variable* last_addend =
      node.domain == ops::kFusedDomain && node.attributes.flag(ops::kAddsLastMark)
          ? std::exchange(inputs.at(ops::kResidualInput), nullptr)
          : nullptr;
  ir::NodeInfo exact(node);
  // A device takes no advantage of it, so the CPU must not either.
  if (node.op_type == "MatMulNBits") exact.attributes.set("accuracy_level", 0);
  const auto made = add.add(std::move(exact), inputs, wanted)->outputs();
  std::vector<ir::Variable*> outputs(made.begin(), made.end());
  std::erase(outputs, nullptr);
  if (last_addend != nullptr) outputs[0] = add("Add", {outputs[0], last_addend});
  graph->set_outputs(outputs);
  {
    Team team(pool);
    backend.cpu()->lower(*graph, team, {});
  }
  const runtime::Program program(graph, backend.cpu());
  std::vector<Value> results(outputs.size());
  runtime::Executor(program, pool).run(arguments, results);
  return results;
}

std::vector<double> numbers_of(const Tensor& tensor) {
  const Tensor doubles = converted(tensor, DataType::Float64);
  return {doubles.data<double>(), doubles.data<double>() + doubles.size()};
}

/// A tensor that the model itself declares as fp16 or bf16 gets that precision's tolerance.
double tolerance_for(DataType type, Precision precision) {
  if (type == DataType::Float32) return tolerance(precision);
  if (!is_floating(type)) return 0;
  return tolerance(ferrule::precision_of(type));
}

/// Makes each element larger or smaller by `fraction` of itself, in a fixed random pattern.
Tensor perturbed(const Tensor& tensor, double fraction) {
  std::vector<double> numbers = numbers_of(tensor);
  std::mt19937 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every build must judge alike.
  for (double& number : numbers) number *= random() % 2 == 0 ? 1 + fraction : 1 - fraction;
  return converted(Tensor::from(tensor.shape(), numbers), tensor.type());
}

/// The CPU's results from operands that are off by their tolerance, in the direction `sign`.
std::vector<Value> perturbed_results(const ir::Node& node, std::vector<Value> operands,
                                     std::vector<ir::ConstantPtr> constants, double sign,
                                     const Backend& backend, ThreadPool& pool) {
  for (size_t i = 0; i < operands.size(); ++i) {
    // Only data is perturbed. Other operands are settings, such as the exponent of Pow or the
    // scales of Resize.
    const bool is_data = i == 0 || is_gemm(node) || (!node.domain.empty() && !constants[i]);
    if (!is_data || (!constants[i] && !operands[i].is_tensor())) continue;
    const Tensor& original = constants[i] ? constants[i]->tensor() : operands[i].tensor();
    if (!is_floating(original.type())) continue;
    const Tensor changed =
        perturbed(original, sign * tolerance_for(original.type(), backend.precision()));
    if (constants[i]) {
      constants[i] = ir::make_constant(changed);
    } else {
      operands[i] = changed;
    }
  }
  return results_on_cpu(node, operands, constants, backend, pool);
}

/// Compares one result of the device with the CPU's.
class Comparison {
 public:
  Comparison(const Tensor& actual, const Tensor& expected, Precision precision)
      : precision_(precision),
        has_halves_(float_type(precision) == DataType::Float16 ||
                    actual.type() == DataType::Float16),
        is_exact_(!is_floating(actual.type())),
        found_(numbers_of(actual)),
        wanted_(numbers_of(expected)) {
    // The smallest normal float16. Below it, the rounding error no longer shrinks.
    constexpr double kSmallestHalf = 0x1p-14;
    double largest = has_halves_ ? kSmallestHalf : 0;
    for (const double number : wanted_) {
      if (std::isfinite(number)) largest = std::max(largest, std::abs(number));
    }
    allowed_ = largest * tolerance_for(actual.type(), precision);
  }

  /// Raises the allowed difference to the most that the CPU's own result has moved in `other`.
  void allow_for(const Tensor& other) {
    if (is_exact_) return;
    const std::vector<double> moved = numbers_of(other);
    for (size_t i = 0; i < moved.size(); ++i) {
      if (std::isfinite(moved[i]) && std::isfinite(wanted_[i])) {
        allow(std::abs(moved[i] - wanted_[i]));
      } else if (!are_alike(moved[i], wanted_[i])) {
        found_[i] = wanted_[i];  // The operand is at the edge of a function's domain.
      }
    }
  }

  void allow(double difference) { allowed_ = std::max(allowed_, difference); }

  std::optional<size_t> first_difference() const {
    for (size_t i = 0; i < wanted_.size(); ++i) {
      const bool is_near = std::abs(found_[i] - wanted_[i]) <= allowed_;
      if (!is_near && !are_alike(found_[i], wanted_[i])) return i;
    }
    return std::nullopt;
  }

  std::string describe(size_t i) const {
    return fmt::format(
        "on sample input its element {} is {:.6g} on the GPU, but {:.6g} on the CPU, and {} allows "
        "a difference of {:.3g}. {}",
        i, found_[i], wanted_[i], precision_, allowed_,
        precision_ == Precision::Fp32 ? R"(Use the device "cpu", and please report this)"
        : std::isfinite(found_[i]) || !has_halves_
            ? R"(Use the precision "fp32")"
            : R"(Its numbers are too large for fp16: use the precision "bf16" or "fp32", or )"
              "give samples and an error budget");
  }

 private:
  static bool are_alike(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

  Precision precision_;
  bool has_halves_;
  bool is_exact_;
  std::vector<double> found_;
  std::vector<double> wanted_;
  double allowed_;
};

}  // namespace

double tolerance(Precision precision) {
  if (precision == Precision::Fp32) return 2e-4;
  return precision == Precision::Bf16 ? 4e-2 : 5e-3;
}

void check_step(const ir::Node& node, const std::vector<Value>& operands,
                const std::vector<ir::ConstantPtr>& constants, std::span<const Value> results,
                const Backend& backend, ThreadPool& pool) {
  const std::vector<Value> expected = results_on_cpu(node, operands, constants, backend, pool);
  size_t next = 0;
  for (const Value& result : results) {
    if (!result.is_tensor()) continue;
    const size_t which = next++;
    if (identical(result.tensor(), expected[which].tensor())) continue;
    Comparison comparison(result.tensor(), expected[which].tensor(), backend.precision());
    // Terms of a formula such as 1 - cos(x) are rounded at 1, however small their difference is.
    if (node.is("Elementwise", ops::kFusedDomain)) comparison.allow(1e-6);
    if (!comparison.first_difference()) continue;
    // Sums that cancel, and steep functions, can magnify rounding errors beyond any fraction of
    // their result.
    for (const double sign : {1, -1}) {
      comparison.allow_for(
          perturbed_results(node, operands, constants, sign, backend, pool)[which].tensor());
    }
    if (const std::optional<size_t> at = comparison.first_difference()) {
      fail(ErrorKind::Device, "{}: {}", node.describe(), comparison.describe(*at));
    }
  }
}

}  // namespace ferrule::gpu
