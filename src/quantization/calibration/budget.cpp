#include "quantization/calibration/budget.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/shapes.h"
#include "graph/constant.h"
#include "ops/composite.h"

namespace ferrule::quantization {
namespace {

/// A layer that may run in reduced precision.
struct Suspect {
  size_t layer;
  double flops = 0;
  /// The outputs' error if only this layer is in reduced precision.
  double error = 0;
};

using Suspects = std::span<const Suspect>;

class BudgetSearch {
 public:
  BudgetSearch(const Trials& trials, const Decisions& decisions, double budget)
      : trials_(trials), task_(trials.task()), start_(decisions), budget_(budget) {
    for (size_t i = 0; i < decisions.layers.size(); ++i) {
      if (!decisions.layers[i].is_fp32()) suspects_.push_back({i});
    }
  }

  Decisions run() {
    const double all_reduced = sort_samples();
    if (all_reduced <= budget_) return start_;
    count_flops();
    measure_sensitivities();
    rank();
    const std::vector<Suspect> reduced = with_more_if_possible(fewest_fp32());
    // A back end may decline a layer, which then changes nothing.
    const auto has_effect = [](const Suspect& suspect) { return suspect.error > 0; };
    if (std::ranges::any_of(reduced, has_effect)) return with_only(reduced);

    std::vector<Suspect> harmless = suspects_;
    std::erase_if(harmless, has_effect);
    std::erase_if(suspects_, std::not_fn(has_effect));
    double best = all_reduced;
    std::string name;
    if (!suspects_.empty()) {
      harmless.push_back(*std::ranges::min_element(suspects_, {}, &Suspect::error));
      best = error_with_only(harmless, samples_);
      name = fmt::format(", with only \"{}\" in {}", start_.layers[harmless.back().layer].name,
                         task_.policy.precision);
    }
    if (best <= budget_) return with_only(harmless);
    if (all_reduced < best) name.clear();
    best = std::min(best, all_reduced);
    fail(
        "an error of at most {:g} cannot be had in {}: the best is {:.3g}{}, and with every layer "
        "reduced it is {:.3g}. Raise the budget, or use a higher precision",
        budget_, task_.policy.precision, best, name, all_reduced);
  }

 private:
  Decisions with_only(Suspects reduced) const {
    Decisions decisions = start_;
    for (LayerDecision& layer : decisions.layers) {
      if (!layer.is_fp32()) layer.fp32_reason = kFp32ForError;
    }
    for (const Suspect& suspect : reduced) decisions.layers[suspect.layer].fp32_reason.clear();
    return decisions;
  }

  double error_with_only(Suspects reduced, const SampleNumbers& samples,
                         double enough = HUGE_VAL) const {
    return trials_.error(*trials_.lower(with_only(reduced)), samples, enough);
  }

  /// The search aims a little below the budget, to leave room for inputs other than the samples.
  bool is_safe(Suspects reduced) const {
    const double aim = 0.9 * budget_;
    return error_with_only(reduced, samples_, aim) <= aim;
  }

  /// Puts the worst samples first, where they end a hopeless trial soonest. Returns the worst
  /// error.
  double sort_samples() {
    const Trials::ProgramPtr program = trials_.lower(start_);
    std::vector<double> errors;
    for (size_t i = 0; i < trials_.sample_count(); ++i) {
      task_.show_progress("measuring the error", i, trials_.sample_count());
      errors.push_back(trials_.error(*program, {i}));
      samples_.push_back(i);
    }
    std::ranges::stable_sort(samples_, std::greater(), [&](size_t i) { return errors[i]; });
    return errors[samples_[0]];
  }

  void count_flops() {
    const ir::GraphPtr sized = task_.graph.clone();
    for (size_t i = 0; i < sized->inputs.size(); ++i) {
      const Value& value = trials_.arguments(0)[i];
      if (value.is_tensor()) sized->inputs[i]->fact = ir::Fact::of(value);
    }
    ops::infer_graph(*sized, /*lenient=*/true);
    for (Suspect& suspect : suspects_) {
      const Layer& layer = trials_.layers()[suspect.layer];
      if (layer.kind == Layer::Kind::Table) continue;
      if (layer.graph == &task_.graph) {
        suspect.flops = ops::flops_of(*sized->find(layer.node->output()->name())->producer());
      }
      // Where sizes are not known, each weight is taken to be used once.
      if (suspect.flops == 0 && layer.weights() != nullptr) {
        suspect.flops = 2 * static_cast<double>(layer.weights()->size());
      }
    }
  }

  /// Sensitivity analysis: tries each layer alone, on the worst samples. With many layers it tries
  /// ranges of them, and bisects the worst ranges while trials are left.
  void measure_sensitivities() {
    constexpr size_t kMostProbes = 96;
    constexpr size_t kMostSamples = 3;
    SampleNumbers samples = samples_;
    samples.resize(std::min(samples.size(), kMostSamples));
    const size_t count = suspects_.size();
    const size_t probes = std::min(count, kMostProbes);
    size_t done = 0;
    std::vector<std::span<Suspect>> stretches;
    const auto probe = [&](std::span<Suspect> stretch) {
      task_.show_progress("finding sensitive layers", done++, probes);
      // Errors that are independent add up by their squares.
      const double error = error_with_only(stretch, samples) / std::sqrt(stretch.size());
      for (Suspect& suspect : stretch) suspect.error = error;
      if (stretch.size() > 1) stretches.push_back(stretch);
    };
    const size_t parts = count <= kMostProbes ? count : kMostProbes / 2;
    for (size_t i = 0; i < parts; ++i) {
      const size_t first = i * count / parts;
      probe(std::span(suspects_).subspan(first, (i + 1) * count / parts - first));
    }
    while (done + 2 <= probes && !stretches.empty()) {
      const auto worst = std::ranges::max_element(stretches, {}, [](std::span<Suspect> stretch) {
        return stretch[0].error * std::sqrt(stretch.size());
      });
      const std::span<Suspect> whole = *worst;
      stretches.erase(worst);
      probe(whole.first(whole.size() / 2));
      probe(whole.subspan(whole.size() / 2));
    }
  }

  /// Puts first the layers that do the most harm for the work that they speed up.
  void rank() {
    // Keeping even the smallest layer in fp32 has a cost, because its neighbours must convert for
    // it.
    double overhead = 1;
    for (const Suspect& suspect : suspects_) {
      overhead += suspect.flops / static_cast<double>(4 * suspects_.size());
    }
    std::ranges::stable_sort(suspects_, std::greater(), [&](const Suspect& suspect) {
      return suspect.error * suspect.error / (suspect.flops + overhead);
    });
  }

  /// How many of the first layers must stay in fp32, by bisection.
  size_t fewest_fp32() const {
    size_t too_few = 0;
    size_t enough = suspects_.size();
    for (size_t done = 0; enough - too_few > 1; ++done) {
      task_.show_progress("meeting the budget", done, std::bit_width(suspects_.size()));
      const size_t middle = std::midpoint(too_few, enough);
      (is_safe(Suspects(suspects_).subspan(middle)) ? enough : too_few) = middle;
    }
    return enough;
  }

  /// All layers but the first `fp32`, plus as many of the least harmful of those as the budget
  /// allows.
  std::vector<Suspect> with_more_if_possible(size_t fp32) const {
    constexpr size_t kMostTries = 8;
    const auto border = suspects_.begin() + static_cast<ptrdiff_t>(fp32);
    std::vector<Suspect> reduced(border, suspects_.end());
    std::vector<Suspect> others(suspects_.begin(), border);
    std::erase_if(others, [&](const Suspect& suspect) { return suspect.error > budget_; });
    std::ranges::stable_sort(others, {}, &Suspect::error);
    const size_t tries = std::min(others.size(), kMostTries);
    for (size_t i = 0; i < tries; ++i) {
      task_.show_progress("reducing what else fits", i, tries);
      reduced.push_back(others[i]);
      if (!is_safe(reduced)) reduced.pop_back();
    }
    return reduced;
  }

  const Trials& trials_;
  const CalibrationTask& task_;
  const Decisions& start_;
  double budget_;
  SampleNumbers samples_;
  std::vector<Suspect> suspects_;
};

}  // namespace

void keep_sensitive_layers_in_fp32(const Trials& trials, Decisions& decisions) {
  const double budget = trials.task().options.max_error.value_or(HUGE_VAL);
  decisions = BudgetSearch(trials, decisions, budget).run();
}

}  // namespace ferrule::quantization
