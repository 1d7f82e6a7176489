#include "ortapi/model_edits.h"

#include <cctype>
#include <set>

#include "base/memory.h"
#include "formats/onnx/external_data.h"
#include "formats/onnx/schema.h"
#include "formats/onnx/wire.h"
#include "ortapi/allocators.h"
#include "ortapi/status.h"
#include "ortapi/values.h"

namespace ferrule::ortapi {
namespace {

/// The last field of this number; empty if there is none.
std::string_view field_of(std::string_view message, uint32_t number) {
  std::string_view found;
  for (onnx::Fields fields(message); fields.next();) {
    if (fields.number() == number) found = fields.text();
  }
  return found;
}

ir::Constant::Stored stored_in_memory(std::span<const std::byte> file,
                                      const onnx::Location& location) {
  require(location.offset <= file.size() && location.length <= file.size() - location.offset,
          "{} bytes are needed at offset {} of \"{}\", but only {} were added. Add the whole file",
          location.length, location.offset, location.file, file.size());
  const Bytes copy = Bytes::copy_of(file.subspan(location.offset, location.length));
  return {copy.span, copy.owner};
}

/// A placeholder for external data that was not found. An added initializer may still replace it;
/// otherwise reading it throws `error`.
ir::Constant::Stored stored_nowhere(size_t bytes, const Error& error) {
  const std::shared_ptr<void> untouched = allocate(bytes);
  return {{static_cast<const std::byte*>(untouched.get()), bytes}, untouched, [error] {
            throw Error(error);
          }};
}

void fix_sizes(const OrtSessionOptions& options, ir::Variable& input) {
  if (!input.declared || !input.declared->shape) return;
  ir::Dims& dims = *input.declared->shape;
  std::vector<std::string> denotations = denotations_of(input).axes;
  denotations.resize(dims.size());
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    ir::Dim& dim = dims[axis];
    const auto named = dim.is_constant() ? options.sizes_by_name.end()
                                         : options.sizes_by_name.find(to_string(dim));
    if (named != options.sizes_by_name.end()) dim = named->second;
    const auto denoted = options.sizes_by_denotation.find(lower_case(denotations[axis]));
    if (denotations[axis].empty() || denoted == options.sizes_by_denotation.end()) continue;
    require(!dim.is_constant() || dim.value() == denoted->second,
            "axis {} of input \"{}\" is fixed at {}, so {} cannot be {}. Drop the override", axis,
            input.name(), to_string(dim), denotations[axis], denoted->second);
    dim = denoted->second;
  }
}

/// Replaces initializers, in subgraphs too, and adds their names to `replaced`.
void replace_initializers(ir::Graph& graph, const OrtSessionOptions::ByName<Tensor>& given,
                          std::set<std::string_view>& replaced) {
  for (const auto& [name, tensor] : given) {
    ir::Variable* variable = graph.find(name);
    if (variable == nullptr || !variable->initializer) continue;
    const ir::Constant& own = *variable->initializer;
    if (own.type() != tensor.type() || own.shape() != tensor.shape()) {
      refuse(OrtErrorCode::Fail, "initializer \"{}\" is {} {} in the model. Add that, not {} {}",
             name, own.type(), own.shape(), tensor.type(), tensor.shape());
    }
    variable->initializer = ir::make_constant(copy_with(allocator_for({}), tensor, {}).tensor());
    replaced.insert(name);
  }
  for (const ir::Node& node : graph.nodes()) {
    for (ir::Graph* subgraph : node.subgraphs()) replace_initializers(*subgraph, given, replaced);
  }
}

}  // namespace

onnx::ReadOptions external_data_options(const OrtSessionOptions& options, const std::string& path) {
  const char* folder =
      find_entry(options.entries, "session.model_external_initializers_file_folder_path");
  onnx::ReadOptions reading{.path = path};
  if (path.empty() && folder != nullptr) reading.path = std::string(folder) + "/model.onnx";
  if (options.external_files.empty() && options.external_initializers.empty()) return reading;

  reading.resolve = [&options, files = onnx::ExternalFiles(reading.path)](
                        const onnx::Location& location) mutable {
    const auto added = options.external_files.find(bare_file_name(location.file));
    if (added != options.external_files.end()) return stored_in_memory(added->second, location);
    try {
      return files.find(location);
    } catch (const Error& error) {
      if (options.external_initializers.empty()) throw;
      return stored_nowhere(location.length, error);
    }
  };
  return reading;
}

void apply_edits(const OrtSessionOptions& options, engine::Source& source) {
  if (options.sizes_by_name.empty() && options.sizes_by_denotation.empty() &&
      options.initializers.empty() && options.external_initializers.empty()) {
    return;
  }
  ir::Model* model = source.onnx_model();
  require(
      model != nullptr,
      "{} is already built, so its sizes and initializers cannot be changed. Use the ONNX model",
      source.name());
  for (ir::Variable* input : model->graph->inputs) fix_sizes(options, *input);

  std::set<std::string_view> replaced;
  replace_initializers(*model->graph, options.external_initializers, replaced);
  for (const auto& [name, tensor] : options.external_initializers) {
    if (!replaced.contains(name)) {
      refuse(OrtErrorCode::Fail, "{} has no initializer \"{}\" to replace", source.name(), name);
    }
  }
  // These initializers may be shared by several models, so a name that this model lacks is ignored.
  replace_initializers(*model->graph, options.initializers, replaced);
}

Denotations denotations_of(const ir::Variable& variable) try {
  constexpr uint32_t kOfType = 6;
  constexpr uint32_t kOfDimension = 3;
  // The ONNX reader keeps the whole TypeProto if it has fields that a Fact lacks.
  const std::string_view type = field_of(variable.extra, onnx::value_info_field::kType);
  Denotations denotations{std::string(field_of(type, kOfType))};
  const std::string_view tensor = field_of(type, onnx::type_field::kTensor);
  for (onnx::Fields axes(field_of(tensor, onnx::type_field::kShape)); axes.next();) {
    if (axes.number() != onnx::type_field::kDimension) continue;
    denotations.axes.emplace_back(field_of(axes.text(), kOfDimension));
  }
  return denotations;
} catch (const Error&) {
  return {};  // A note of the wrong type is no reason to refuse a model.
}

std::string_view bare_file_name(std::string_view name) {
  return name.starts_with("./") ? name.substr(2) : name;
}

}  // namespace ferrule::ortapi
