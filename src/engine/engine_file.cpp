#include "engine/engine_file.h"

#include <algorithm>
#include <charconv>

#include "engine/build_identity.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/writer.h"

namespace ferrule::engine {
namespace {

constexpr int64_t kCacheIrVersion = 10;

std::string cache_key(const std::string& target) {
  return fmt::format("{} on Ferrule {}+{}", target, kRelease, kSourceHash);
}

/// The content of the one section of a kind; empty if it is missing or damaged.
std::optional<Bytes> sound_section(const SectionReader& file, SectionKind kind) {
  const std::optional<size_t> number = file.find(kind);
  Team alone;
  if (!number || file.find_damaged(std::span(&*number, 1), alone)) return std::nullopt;
  return file.sections()[*number].bytes;
}

struct ModelInSections {
  ir::Model model;
  /// The sections of its tensors, which are not yet verified.
  std::vector<size_t> tensors;
};

ModelInSections parse_model_section(const SectionReader& file, const Bytes& bytes, bool is_cached) {
  ModelInSections result;
  const auto resolve = [&](const onnx::Location& location) {
    size_t number = SIZE_MAX;
    std::from_chars(location.file.data(), location.file.data() + location.file.size(), number);
    const Section* section = number < file.sections().size() ? &file.sections()[number] : nullptr;
    if (section == nullptr || (is_cache(section->kind) && !is_cached) || location.offset != 0 ||
        location.length != section->bytes.span.size()) {
      fail(ErrorKind::InvalidModel, "a tensor does not fit section \"{}\"", location.file);
    }
    result.tensors.push_back(number);
    return ir::Constant::Stored{section->bytes.span, section->bytes.owner};
  };
  result.model =
      onnx::read_model(bytes, {.name = file.name(), .resolve = resolve, .node_opsets = is_cached});
  std::sort(result.tensors.begin(), result.tensors.end());
  result.tensors.erase(std::unique(result.tensors.begin(), result.tensors.end()),
                       result.tensors.end());
  return result;
}

[[noreturn]] void damaged_weights(const SectionReader& file, size_t section) {
  file.damaged(fmt::format("the weights in section {} do not match their checksum", section));
}

bool names_match(const std::vector<ir::Variable*>& variables, const std::vector<ValueInfo>& infos) {
  return std::equal(variables.begin(), variables.end(), infos.begin(), infos.end(),
                    [](const ir::Variable* variable, const ValueInfo& info) {
                      return variable->name() == info.name;
                    });
}

void add_model_sections(SectionWriter& writer, const ir::Model& model, bool is_cached, Team& team) {
  const auto store = [&](const ir::ConstantPtr& constant) {
    const Bytes bytes = onnx::raw_data(constant);
    const size_t number = writer.add_shared(
        is_cached ? SectionKind::CacheTensor : SectionKind::ModelTensor, bytes, team);
    return onnx::Location{std::to_string(number), 0, bytes.span.size()};
  };
  onnx::WriteOptions options{.store = store, .node_opsets = is_cached};
  // A section is aligned, so a cached constant in one is used in place, as kernels need it.
  if (is_cached) options.large = 64;
  writer.add(is_cached ? SectionKind::CacheGraph : SectionKind::Model,
             Bytes::from(onnx::serialize_model(model, options)), team);
}

}  // namespace

BuildOptions read_options(const SectionReader& file) {
  const std::optional<Bytes> text = sound_section(file, SectionKind::Options);
  if (!text) file.damaged("its build options do not match their checksum");
  try {
    return options_from_json(as_text(text->span));
  } catch (const Error& error) {
    file.damaged(fmt::format("its build options cannot be read ({})", error.what()));
  }
}

Decisions read_decisions(const SectionReader& file) {
  if (!file.find(SectionKind::Decisions)) return {};
  const std::optional<Bytes> text = sound_section(file, SectionKind::Decisions);
  if (!text) file.damaged("its layers' precisions do not match their checksum");
  try {
    return decisions_from_json(as_text(text->span));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Unsupported) rethrow_with_context(error, file.name());
    file.damaged(fmt::format("its layers' precisions cannot be read ({})", error.what()));
  }
}

ir::Model read_stored_model(const SectionReader& file, Team& team) {
  const std::optional<Bytes> bytes = sound_section(file, SectionKind::Model);
  if (!bytes) file.damaged("the model inside it does not match its checksum");
  ModelInSections stored = parse_model_section(file, *bytes, false);
  if (const auto section = file.find_damaged(stored.tensors, team)) damaged_weights(file, *section);
  return std::move(stored.model);
}

std::variant<Cache, CacheMiss> read_cache(const SectionReader& file, const std::string& target,
                                          Team& team) {
  CacheMiss damage{"has a damaged cache"};
  if (!file.find(SectionKind::CacheKey)) return CacheMiss{"has no cache"};
  const std::optional<Bytes> key = sound_section(file, SectionKind::CacheKey);
  if (!key) return damage;
  if (as_text(key->span) != cache_key(target)) {
    return CacheMiss{
        fmt::format("was built for {}, and this is {}", as_text(key->span), cache_key(target))};
  }

  const std::optional<Bytes> summary_text = sound_section(file, SectionKind::CacheSummary);
  const std::optional<Bytes> graph_bytes = sound_section(file, SectionKind::CacheGraph);
  if (!summary_text || !graph_bytes) return damage;
  Summary summary;
  ModelInSections lowered;
  try {
    summary = summary_from_json(as_text(summary_text->span));
    lowered = parse_model_section(file, *graph_bytes, true);
  } catch (const Error& error) {
    return CacheMiss{fmt::format("has a cache that cannot be read ({})", error.what())};
  }
  const ir::GraphPtr& graph = lowered.model.graph;
  if (!names_match(graph->inputs, summary.signature.inputs) ||
      !names_match(graph->outputs(), summary.signature.outputs)) {
    return damage;
  }
  if (const auto section = file.find_damaged(lowered.tensors, team)) {
    if (is_cache(file.sections()[*section].kind)) return damage;
    damaged_weights(file, *section);
  }
  return Cache{std::move(summary), graph};
}

SectionWriter gather_sections(const BuildOptions& options, const Decisions& decisions,
                              const ir::Model& model, const Cache& cache, const std::string& target,
                              Team& team) {
  SectionWriter writer;
  writer.add(SectionKind::Options, Bytes::from(options_to_json(options)), team);
  if (!decisions.is_empty()) {
    writer.add(SectionKind::Decisions, Bytes::from(decisions_to_json(decisions, options.precision)),
               team);
  }
  // The model goes first, so that the tensors that it shares with the cache are its own.
  add_model_sections(writer, model, false, team);
  writer.add(SectionKind::CacheKey, Bytes::from(cache_key(target)), team);
  writer.add(SectionKind::CacheSummary, Bytes::from(summary_to_json(cache.summary)), team);
  add_model_sections(
      writer,
      {.graph = std::const_pointer_cast<ir::Graph>(cache.graph), .ir_version = kCacheIrVersion},
      true, team);
  return writer;
}

}  // namespace ferrule::engine
