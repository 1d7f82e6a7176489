// The generator, for ferrule/text.
#include "ferrule/text.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "bindings.h"
#include "gil.h"
#include "interrupts.h"

namespace ferrule::python {
namespace {

std::optional<Engine> engine_or_none(nb::handle bound) {
  return bound.is_none() ? std::nullopt : std::optional(engine_in(bound));
}

void start_generation(text::Generator& generator, const nb::list& given, int64_t max_tokens,
                      double temperature, int64_t top_k, double top_p, double repetition_penalty,
                      std::optional<uint64_t> seed, std::vector<int64_t> stop_tokens,
                      std::vector<int64_t> suppressed, std::vector<int64_t> suppressed_first,
                      bool speculate, int64_t max_batch) {
  Lenders lenders;
  std::vector<text::Prompt> prompts;
  for (const nb::handle pair : given) {
    prompts.push_back({nb::cast<std::vector<int64_t>>(pair[0]),
                       pair[1].is_none() ? Tensor() : from_array(nb::object(pair[1]), lenders)});
  }
  generator.start(std::move(prompts), {max_tokens, temperature, top_k, top_p, repetition_penalty,
                                       seed, std::move(stop_tokens), std::move(suppressed),
                                       std::move(suppressed_first), speculate, max_batch});
}

nb::list next_tokens(text::Generator& generator, nb::handle cancel) {
  Interrupts interrupts(cancel);
  std::vector<text::Token> tokens;
  without_gil([&] { tokens = generator.next(interrupts.options().cancel); });
  nb::list pairs;
  for (const text::Token& token : tokens) pairs.append(nb::make_tuple(token.sequence, token.id));
  return pairs;
}

nb::tuple describe_progress(const text::Generator& generator) {
  constexpr std::array kEndings{"", "stop_token", "max_tokens", "context_length"};
  const text::Progress& progress = generator.progress();
  nb::list endings;
  for (const text::Ending ending : progress.endings) {
    endings.append(kEndings.at(static_cast<size_t>(ending)));
  }
  return nb::make_tuple(endings, progress.computed_tokens, progress.reused_tokens,
                        progress.guessed_tokens);
}

}  // namespace

void bind_text(nb::module_& module) {
  using nb::arg;
  nb::class_<text::Generator>(module, "Generator")
      .def(
          "__init__",
          [](text::Generator* self, nb::handle decoder, int64_t context_length, nb::handle encoder,
             nb::handle first_decoder) {
            new (self) text::Generator({engine_in(decoder), context_length, engine_or_none(encoder),
                                        engine_or_none(first_decoder)});
          },
          arg("decoder"), arg("context_length"), arg("encoder").none(), arg("first_decoder").none())
      .def("start", start_generation, arg("prompts"), arg("max_tokens"), arg("temperature"),
           arg("top_k"), arg("top_p"), arg("repetition_penalty"), arg("seed").none(),
           arg("stop_tokens"), arg("suppressed"), arg("suppressed_first"), arg("speculate"),
           arg("max_batch"))
      .def("next", next_tokens, arg("cancel").none())
      .def("progress", describe_progress);
}

}  // namespace ferrule::python
