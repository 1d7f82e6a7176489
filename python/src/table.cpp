// Scoring tables, for ferrule/_table.py.
#include "ferrule/table.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "bindings.h"
#include "gil.h"
#include "interrupts.h"
#include "options.h"
#include "values.h"

namespace ferrule::python {
namespace {

/// Returns the predictions, or None if they are written to `output`.
nb::object score_table_file(nb::handle bound, nb::handle path, nb::handle output,
                            std::vector<std::string> columns, std::vector<std::string> keep,
                            std::optional<bool> header, const std::string& decimal,
                            const std::string& separator, int64_t skip_lines, std::string encoding,
                            std::string input, const nb::dict& inputs, nb::handle notice,
                            nb::handle cancel) {
  Lenders lenders;
  Interrupts interrupts(cancel);
  const TableOptions options{.columns = std::move(columns),
                             .keep = std::move(keep),
                             .header = header,
                             .decimal = decimal.empty() ? '\0' : decimal[0],
                             .separator = separator.empty() ? '\0' : separator[0],
                             .skip_lines = skip_lines,
                             .encoding = std::move(encoding),
                             .input = std::move(input),
                             .inputs = inputs_for(bound, inputs, lenders),
                             .notice = to_callbacks(notice, nb::none(), interrupts).notice,
                             .cancel = interrupts.options().cancel};
  const Engine& engine = engine_in(bound);
  const std::string table = from_text(path);
  if (!output.is_none()) {
    const std::string file = from_text(output);
    without_gil([&] { score_table_to_file(engine, table, file, options); });
    return nb::none();
  }
  std::string text;
  without_gil(
      [&] { score_table(engine, table, options, [&](std::string_view lines) { text += lines; }); });
  return to_text(text);
}

}  // namespace

void bind_table(nb::module_& module) {
  using nb::arg;
  module.def("score_table", score_table_file, arg("engine"), arg("path"), arg("output").none(),
             arg("columns"), arg("keep"), arg("header").none(), arg("decimal"), arg("separator"),
             arg("skip_lines"), arg("encoding"), arg("input"), arg("inputs"), arg("notice"),
             arg("cancel").none());
}

}  // namespace ferrule::python
