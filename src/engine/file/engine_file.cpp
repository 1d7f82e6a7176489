#include "engine/file/engine_file.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <map>

#include "engine/file/build_identity.h"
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
  return number ? file.read(std::span(&*number, 1), alone)[0] : std::nullopt;
}

Bytes model_section(const SectionReader& file) {
  const std::optional<Bytes> bytes = sound_section(file, SectionKind::Model);
  if (!bytes) file.damaged("the model inside it does not match its checksum");
  return *bytes;
}

/// The content of sections by their number; nothing for one that is damaged.
using SectionContents = std::map<size_t, std::optional<Bytes>>;

/// Reads all the sections of a kind together, which takes one block of memory and every thread.
SectionContents read_all(const SectionReader& file, SectionKind kind, Team& team) {
  const std::vector<size_t> numbers = file.find_all(kind);
  const SectionReader::Contents contents = file.read(numbers, team);
  SectionContents by_number;
  for (size_t i = 0; i < numbers.size(); ++i) by_number[numbers[i]] = contents[i];
  return by_number;
}

/// `tensor_in` gives the content of a section, or nothing if no tensor may lie there.
ir::Model parse_model_section(const SectionReader& file, const Bytes& bytes, bool is_cached,
                              FunctionRef<std::optional<Bytes>(size_t)> tensor_in) {
  const auto resolve = [&](const onnx::Location& location) {
    size_t number = SIZE_MAX;
    std::from_chars(location.file.data(), location.file.data() + location.file.size(), number);
    const bool fits = number < file.sections().size() && location.offset == 0 &&
                      location.length == file.sections()[number].size;
    const std::optional<Bytes> content = fits ? tensor_in(number) : std::nullopt;
    if (!content) {
      fail(ErrorKind::InvalidModel, "a tensor does not fit section \"{}\"", location.file);
    }
    return ir::Constant::Stored{content->span, content->owner};
  };
  return onnx::read_model(bytes,
                          {.name = file.name(), .resolve = resolve, .node_opsets = is_cached});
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
  // Sections are aligned, so a cached constant is used in place, with the alignment that kernels
  // need.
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

ir::Model read_stored_outline(const SectionReader& file) {
  return parse_model_section(file, model_section(file), false, [&](size_t number) {
    // Pages from calloc take no memory until they are written.
    const size_t size = file.sections()[number].size;
    const std::shared_ptr<void> zeros(std::calloc(size, 1), std::free);
    if (!zeros) throw std::bad_alloc();
    return Bytes{{static_cast<const std::byte*>(zeros.get()), size}, zeros};
  });
}

ir::Model read_stored_model(const SectionReader& file, Team& team) {
  const Bytes bytes = model_section(file);
  SectionContents tensors = read_all(file, SectionKind::ModelTensor, team);
  for (const auto& [number, content] : tensors) {
    if (!content) damaged_weights(file, number);
  }
  return parse_model_section(file, bytes, false, [&](size_t number) { return tensors[number]; });
}

void check_every_section(const SectionReader& file, Team& team) {
  std::optional<size_t> in_cache;
  for (size_t number = 0; number < file.sections().size(); ++number) {
    if (file.read(std::span(&number, 1), team)[0]) continue;
    if (!is_cache(file.sections()[number].kind)) {
      file.damaged(fmt::format("section {} does not match its checksum", number));
    }
    in_cache = in_cache.value_or(number);
  }
  if (!in_cache) return;
  fail(
      ErrorKind::InvalidModel,
      "{0} is damaged: section {1}, in its cache, does not match its checksum. The model inside it "
      "is sound, so `ferrule build {0} -o {0}` repairs it.",
      file.name(), *in_cache);
}

std::variant<Cache, CacheMiss> read_cache(SectionReader& file, const std::string& target,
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
  SectionContents tensors = read_all(file, SectionKind::CacheTensor, team);
  if (std::ranges::any_of(tensors, [](const auto& entry) { return !entry.second; })) return damage;
  // Weights that the build did not pack are the model's own sections.
  std::optional<size_t> damaged_section;
  const auto tensor_in = [&](size_t number) {
    if (is_cache(file.sections()[number].kind)) return tensors[number];
    std::optional<Bytes> content = file.keep(number, team);
    if (!content) damaged_section = number;
    return content;
  };
  Summary summary;
  ir::GraphPtr graph;
  try {
    summary = summary_from_json(as_text(summary_text->span));
    graph = parse_model_section(file, *graph_bytes, true, tensor_in).graph;
  } catch (const Error& error) {
    if (damaged_section) damaged_weights(file, *damaged_section);
    if (error.kind() == ErrorKind::Limit) throw;
    return CacheMiss{fmt::format("has a cache that cannot be read ({})", error.what())};
  }
  if (!names_match(graph->inputs, summary.signature.inputs) ||
      !names_match(graph->outputs(), summary.signature.outputs)) {
    return damage;
  }
  return Cache{std::move(summary), graph};
}

SectionWriter gather_sections(const BuildOptions& options, const Decisions& decisions,
                              const ir::Model& model, const Cache& cache, const std::string& target,
                              Team& team) {
  SectionWriter writer;
  writer.add(SectionKind::Options, Bytes::from(options_to_json(options)), team);
  if (!decisions.is_empty()) {
    writer.add(SectionKind::Decisions,
               Bytes::from(decisions_to_json(decisions, *find_precision(options.precision))), team);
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
