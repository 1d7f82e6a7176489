#include "options.h"

#include "gil.h"
#include "values.h"

namespace ferrule::python {

Shapes to_shapes(const nb::dict& shapes) {
  Shapes converted;
  for (const auto [name, sizes] : shapes) converted[from_text(name)] = to_shape(sizes);
  return converted;
}

Callbacks to_callbacks(nb::handle notice, nb::handle progress, Interrupts& interrupts) {
  Callbacks callbacks;
  if (!notice.is_none()) {
    callbacks.notice = [notice](const std::string& text) {
      with_gil([&] { call(notice, nb::make_tuple(to_text(text))); });
    };
  }
  callbacks.progress = [progress, should_end = interrupts.options().cancel](
                           const std::string& stage, size_t done, size_t total) {
    if (should_end()) throw Error(Error::Kind::Cancelled, "the build was cancelled");
    if (progress.is_none()) return;
    with_gil([&] { call(progress, nb::make_tuple(to_text(stage), done, total)); });
  };
  return callbacks;
}

Values to_inputs(const nb::dict& inputs, Lenders& lenders) {
  Values values;
  for (const auto [key, object] : inputs) {
    if (!nb::isinstance<nb::str>(key)) throw nb::type_error("the names of inputs must be str");
    try {
      values[from_text(key)] = from_python(object, {}, lenders);
    } catch (const Error& error) {
      throw Error(error.kind(), "input \"" + from_text(key) + "\": " + error.what());
    }
  }
  return values;
}

std::vector<Values> to_samples(const nb::list& entries, Lenders& lenders) {
  std::vector<Values> samples;
  for (const nb::handle entry : entries) {
    try {
      samples.push_back(to_inputs(nb::borrow<nb::dict>(entry), lenders));
    } catch (const Error& error) {
      throw Error(error.kind(),
                  "calibrate[" + std::to_string(samples.size()) + "]: " + error.what());
    }
  }
  return samples;
}

}  // namespace ferrule::python
