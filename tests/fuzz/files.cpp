#include <fstream>

#include "ferrule/stream.h"
#include "formats/csv/table.h"
#include "formats/npy/npy.h"
#include "formats/onnx/values.h"
#include "fuzz/targets.h"

namespace ferrule::fuzz {
namespace {

/// Writes the content to a file for the readers that take a path, and returns the path.
std::string saved(std::string_view content) {
  std::string path = fmt::format("input-{}", getpid());
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

void ignoring_errors(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next try is of interest too.
  }
}

}  // namespace

void try_arrays(std::string_view input) {
  const auto bytes = bytes_of(input);
  if (npy::is_npz(bytes)) {
    npy::read_npz(bytes);
  } else if (npy::is_npy(bytes)) {
    npy::write_npy(npy::read_npy(bytes), [](std::span<const std::byte>) {});
  } else {
    const ir::Fact tensor = ir::Fact::tensor(DataType::Float32);
    for (const ir::Fact& type : {tensor, ir::Fact::sequence(tensor), ir::Fact{.optional = true},
                                 ir::Fact{.kind = ir::Fact::Kind::Map}}) {
      ignoring_errors([&] { onnx::read_value(bytes, type); });
    }
  }
}

void try_table(std::string_view input) {
  if (input.empty()) return;
  const auto bit = [&](int number) { return (input[0] >> number & 1) != 0; };
  csv::Request request{.count = bit(0) ? size_t{3} : 0, .decimal = bit(1) ? ',' : '\0'};
  if (bit(0) && bit(2)) {
    request.names = {"width", "height", "kind"};
    request.matching = bit(3)   ? csv::Request::Required
                       : bit(4) ? csv::Request::IfHeader
                                : request.matching;
    request.is_text = {false, false, bit(5)};
  }
  if (!bit(0) && bit(2)) request.kept = {"kind"};
  if (!bit(0) && bit(3)) request.separator = ' ';
  if (!bit(0) && bit(4)) request.skip_lines = 2;
  if (bit(6)) request.has_header = bit(7);
  csv::Table table(saved(input.substr(1)), request, [](const std::string&) {});
  while (table.next()) {
    for (const std::string& cell : table.kept_cells()) csv::as_copied_cell(cell);
    for (size_t column = 0; column < table.width(); ++column) {
      ignoring_errors([&] {
        csv::as_cell(table.text(column));
        table.real(column);
        table.integer(column);
      });
    }
  }
}

void try_pipeline(std::string_view input) {
  // It is never started, so nothing that the file names is connected to or written.
  stream::Pipeline pipeline;
  stream::load_pipeline(pipeline, saved(input));
}

}  // namespace ferrule::fuzz
