#include <algorithm>

#include "base/check.h"
#include "base/os/folders.h"
#include "engine/access.h"
#include "ferrule/stream.h"
#include "pipeline/core_plan.h"
#include "pipeline/outputs/overwriting.h"
#include "pipeline/sources/listing.h"

namespace ferrule::stream {
namespace {

/// Distributes the sources among source stages. Each camera needs its own stage, but files share a
/// limited number.
std::vector<std::vector<std::string>> share_out(const std::vector<std::string>& sources) {
  constexpr size_t kMostOpenFiles = 16;
  std::vector<std::vector<std::string>> shares;
  std::vector<std::string> pictures;
  std::vector<size_t> for_files;
  size_t files = 0;
  for (const std::string& source : sources) {
    const SourceKind kind = kind_of(split_source(source).address);
    if (kind == SourceKind::Picture || kind == SourceKind::Folder) {
      pictures.push_back(source);
    } else if (kind == SourceKind::VideoFile && files++ >= kMostOpenFiles) {
      shares[for_files[files % kMostOpenFiles]].push_back(source);
    } else {
      if (kind == SourceKind::VideoFile) for_files.push_back(shares.size());
      shares.push_back({source});
    }
  }
  if (!pictures.empty()) shares.push_back(std::move(pictures));
  return shares;
}

}  // namespace

void add_detector(Pipeline& pipeline, const Engine& engine, const std::vector<std::string>& sources,
                  const DetectOptions& options) {
  require(!sources.empty(), "a detector needs a source");
  const auto normal = [](const std::string& path) {
    return os::parse_path(without_case(path)).lexically_normal();
  };
  require(options.jsonl.empty() || normal(options.jsonl) != normal(options.annotate),
          "the records and the annotated frames cannot both go to {}. Choose another path",
          public_name(options.jsonl));
  const std::vector<std::vector<std::string>> shares = share_out(sources);
  const auto name_of = [&](size_t i) {
    return shares.size() == 1 ? "source" : fmt::format("source{}", i + 1);
  };
  for (size_t i = 0; i < shares.size(); ++i) {
    pipeline.add(name_of(i), source_stage(shares[i], options.sources));
  }
  pipeline.add("preprocess", preprocess_stage(engine, options.recipe.preprocessing));
  pipeline.add("infer", inference_stage(engine, options.inference));
  pipeline.add("decode", decode_stage(engine, options.recipe.decoding));
  for (size_t i = 0; i < shares.size(); ++i) pipeline.connect(name_of(i), "preprocess");
  pipeline.connect("preprocess", "infer");
  pipeline.connect("infer", "decode");

  FilesRead model;
  const std::string& model_path = EngineAccess::core(engine).source().name();
  model.add(model_path);
  // A small file of weights may look like text, which records would be allowed to replace.
  if (kind_of_file(options.jsonl) == FileKind::Text) {
    for (const std::string& weights : parts_of(model_path).weights) model.add(weights);
  }
  if (!options.jsonl.empty()) {
    model.refuse(options.jsonl);
    pipeline.add("jsonl", jsonl_stage(options.jsonl));
    pipeline.connect("decode", "jsonl");
  }
  if (!options.annotate.empty()) {
    model.refuse(options.annotate);
    pipeline.add("annotate", annotate_stage(options.annotate));
    pipeline.connect("decode", "annotate");
  }
}

void add_detector(Pipeline& pipeline, const std::string& model,
                  const std::vector<std::string>& sources, DetectOptions options,
                  LoadOptions loading) {
  const CorePlan plan(sources, loading.threads);
  loading.threads = loading.thread_pool ? 0 : plan.engine_threads;
  const Engine engine = load(model, loading);
  if (options.inference.workers == 0) options.inference.workers = plan.workers(engine);
  options.sources.threads = plan.decoding_threads;
  add_detector(pipeline, engine, sources, options);
}

}  // namespace ferrule::stream
