// load_pipeline(): builds a pipeline from a YAML file, whose format docs/video.md describes.
#include <algorithm>
#include <map>
#include <set>

#include "base/check.h"
#include "base/names.h"
#include "base/os/file.h"
#include "base/os/folders.h"
#include "engine/open.h"
#include "ferrule/stream.h"
#include "pipeline/core_plan.h"
#include "pipeline/file/settings.h"
#include "pipeline/file/yaml_entry.h"
#include "pipeline/outputs/overwriting.h"
#include "pipeline/scheduler.h"
#include "pipeline/sources/listing.h"

namespace ferrule::stream {
namespace {

using Keys = std::vector<std::string_view>;

constexpr int kPipelineVersion = 1;

/// The settings of each type of stage.
const std::map<std::string_view, Keys>& stage_types() {
  static const std::map<std::string_view, Keys> types{
      {"source", {"type", "path", "loop", "reconnect", "threads"}},
      {"preprocess", {"type", "from", "queue", "model"}},
      {"infer", {"type", "from", "queue", "model", "batch", "wait", "workers"}},
      {"decode", {"type", "from", "queue", "model"}},
      {"jsonl", {"type", "from", "queue", "path"}},
      {"annotate", {"type", "from", "queue", "path"}}};
  return types;
}

int count_in(const YamlEntry& map, std::string_view key, int usual, int least, int most = 1024) {
  if (const auto entry = map.find(key))
    entry->blame([&] { usual = parse_count(entry->text(), least, most); });
  return usual;
}

std::optional<double> seconds_in(const YamlEntry& map, std::string_view key) {
  std::optional<double> seconds;
  if (const auto entry = map.find(key)) {
    entry->blame([&] { seconds = parse_number(entry->text()); });
    if (*seconds < 0) entry->refuse("seconds cannot be negative");
  }
  return seconds;
}

/// The position of the entry that `reference` names.
size_t position_of(const YamlEntry& reference, const char* what,
                   const std::vector<YamlEntry>& all) {
  Keys names;
  for (const YamlEntry& entry : all) names.emplace_back(entry.key());
  size_t position = 0;
  reference.blame([&] { position = choose_name(what, reference.text(), names); });
  return position;
}

class PipelineFile {
 public:
  PipelineFile(const std::string& path, const PipelineFileOptions& options)
      : path_(path), options_(options), file_(path, options.encoding) {
    const YamlEntry version = file_.at("version");
    if (version.text() != std::to_string(kPipelineVersion)) {
      version.refuse(fmt::format("this release of Ferrule reads version {}, not {}",
                                 kPipelineVersion, version.text()));
    }
    file_.expect_keys(Keys{"version", "models", "stages"});
    if (const auto models = file_.find("models")) models_ = models->entries();
    for (const YamlEntry& model : models_) recipes_.push_back(recipe_in(model));
    stages_ = file_.at("stages").entries();
    if (stages_.empty()) file_.at("stages").refuse("there are none");
    for (const YamlEntry& stage : stages_) check_keys(stage);
    for (size_t i = 0; i < stages_.size(); ++i) check_senders(i);
  }

  LoadedPipeline assemble(Pipeline& pipeline) {
    std::vector<std::string> sources;
    for (const YamlEntry& stage : stages_) {
      std::ranges::move(sources_of(stage), std::back_inserter(sources));
    }
    const CorePlan plan(sources, options_.threads);
    LoadedPipeline loaded{.writes_standard_output = check_outputs()};
    for (const YamlEntry& model : models_) engines_.push_back(open_model(model, plan));

    for (const YamlEntry& stage : stages_) {
      stage.blame([&] { pipeline.add(stage.key(), make_stage(stage, plan)); });
    }
    for (const YamlEntry& stage : stages_) {
      if (type_of(stage) == "source") continue;
      const int capacity = count_in(stage, "queue", Pipeline::kUsualCapacity, 1);
      for (const YamlEntry& from : stage.at("from").items()) {
        from.blame([&] { pipeline.connect(from.text(), stage.key(), capacity); });
      }
    }
    loaded.result_stages = result_stages();
    Scheduler::of(pipeline).on_start_error(
        [stages = stages_](const Error& error) { rethrow_with_line(error, stages); });
    return loaded;
  }

 private:
  /// If the error is that of one of these stages, throws it again with that stage's line.
  static void rethrow_with_line(const Error& error, const std::vector<YamlEntry>& stages) {
    const std::string_view text = error.what();
    for (const YamlEntry& stage : stages) {
      const std::string prefix = fmt::format("stage \"{}\": ", stage.key());
      if (!text.starts_with(prefix)) continue;
      stage.blame([&] { fail(error.kind(), "{}", text.substr(prefix.size())); });
    }
  }

  static std::string type_of(const YamlEntry& stage) { return stage.at("type").text(); }
  static bool is_sink(const YamlEntry& stage) {
    return type_of(stage) == "jsonl" || type_of(stage) == "annotate";
  }

  /// Relative paths start from the pipeline file's folder.
  std::string path_in(const YamlEntry& entry) const {
    std::string path = entry.text();
    if (path == "-" || is_address(path)) return path;
    return os::joined_path(os::parse_path(path_).parent_path().string(), path);
  }

  Recipe recipe_in(const YamlEntry& model) const {
    Keys keys{"path", "preset", "device", "threads", "encoding"};
    std::ranges::copy(option_names(), std::back_inserter(keys));
    model.expect_keys(keys);
    std::string encoding = options_.encoding;
    if (const auto name = model.find("encoding")) {
      encoding = name->text();
      name->blame([&] { check_encoding(encoding); });
    }
    Recipe recipe;
    if (const auto name = model.find("preset")) name->blame([&] { recipe = preset(name->text()); });
    for (const std::string_view name : option_names()) {
      const auto entry = model.find(name);
      if (!entry) continue;
      std::string text;
      for (const YamlEntry& item : entry->items()) text += (text.empty() ? "" : ",") + item.text();
      if (entry->key() == "labels") text = path_in(*entry);
      entry->blame([&] { set_option(recipe, name, text, encoding); });
    }
    return recipe;
  }

  static void check_keys(const YamlEntry& stage) {
    Keys types;
    for (const auto& [type, keys] : stage_types()) types.push_back(type);
    stage.at("type").blame([&] { choose_name("type of stage", type_of(stage), types); });
    stage.expect_keys(stage_types().at(type_of(stage)));
  }

  size_t model_of(const YamlEntry& stage) const {
    if (const auto name = stage.find("model")) return position_of(*name, "model", models_);
    if (models_.size() != 1) {
      stage.refuse(models_.empty() ? "it needs a model. Describe one under \"models\""
                                   : "there are several models, so say which with \"model\"");
    }
    return 0;
  }

  std::vector<size_t> senders_to(const YamlEntry& stage) const {
    std::vector<size_t> senders;
    if (type_of(stage) == "source") return senders;
    for (const YamlEntry& from : stage.at("from").items())
      senders.push_back(position_of(from, "stage", stages_));
    return senders;
  }

  /// Checks the order of stages: preprocess, infer and decode with one model, and only then a sink.
  void check_senders(size_t index) const {
    const YamlEntry& stage = stages_[index];
    const std::string type = type_of(stage);
    const std::string needed = type == "infer" ? "preprocess" : "infer";
    for (const size_t sender : senders_to(stage)) {
      const std::string senders_type = type_of(stages_[sender]);
      if (is_sink(stage) && (senders_type == "preprocess" || senders_type == "infer")) {
        stage.at("from").refuse(fmt::format(
            "the frames of \"{}\" have no boxes yet. Take them from a stage of type decode",
            stages_[sender].key()));
      }
      if (type != "infer" && type != "decode") continue;
      if (senders_type != needed || model_of(stages_[sender]) != model_of(stage)) {
        stage.at("from").refuse(fmt::format("\"{}\" is not a stage of type {} with the same model",
                                            stages_[sender].key(), needed));
      }
    }
  }

  /// The stages whose frames reach this one. Throws if any can do so by more than one path.
  std::set<size_t> upstream_of(const YamlEntry& stage) const {
    std::set<size_t> seen;
    for (std::vector<size_t> open = senders_to(stage); !open.empty();) {
      const size_t sender = open.back();
      open.pop_back();
      if (!seen.insert(sender).second) {
        stage.at("from").refuse(fmt::format(
            "the frames of \"{}\" would come twice. To join two models' boxes, let the second "
            "model's preprocessing take the frames from the first's decoding",
            stages_[sender].key()));
      }
      std::ranges::copy(senders_to(stages_[sender]), std::back_inserter(open));
    }
    return seen;
  }

  /// As in LoadedPipeline. Also checks the paths to every stage.
  std::vector<std::string> result_stages() const {
    std::set<size_t> before_decoding;
    for (const YamlEntry& stage : stages_) {
      std::set<size_t> upstream = upstream_of(stage);
      if (type_of(stage) == "decode") before_decoding.merge(upstream);
    }
    std::vector<std::string> names;
    for (size_t i = 0; i < stages_.size(); ++i) {
      const std::string type = type_of(stages_[i]);
      if ((type == "source" || type == "decode") && !before_decoding.contains(i)) {
        names.push_back(stages_[i].key());
      }
    }
    return names;
  }

  std::vector<std::string> sources_of(const YamlEntry& stage) const {
    std::vector<std::string> sources;
    if (type_of(stage) != "source") return sources;
    const std::string folder = os::parse_path(path_).parent_path().string();
    for (const YamlEntry& entry : stage.at("path").items()) {
      sources.push_back(source_from(folder, entry.text()));
      const std::string path = split_source(sources.back()).address;
      if (kind_of(path) == SourceKind::VideoFile && !os::status_of(path)) {
        entry.refuse(fmt::format("there is no file {}", public_name(path)));
      }
    }
    return sources;
  }

  /// Throws if a sink would overwrite this file, a model, labels, another sink's file or a file of
  /// another kind. Pipeline::start() protects the sources. Returns whether a sink writes to
  /// standard output.
  bool check_outputs() const {
    FilesRead read;
    read.add(path_);
    for (const YamlEntry& model : models_) {
      const std::string path = path_in(model.at("path"));
      read.add(path);
      for (const std::string& file : parts_of(engine::model_file(path)).weights) read.add(file);
      if (const auto labels = model.find("labels")) read.add(path_in(*labels));
    }
    std::set<std::string> written;
    for (const YamlEntry& stage : stages_) {
      if (!is_sink(stage)) continue;
      const YamlEntry entry = stage.at("path");
      const std::string path = is_standard_output(path_in(entry)) ? "-" : path_in(entry);
      entry.blame([&] {
        read.refuse(path);
        require(written.insert(os::parse_path(path).lexically_normal().string()).second,
                "another stage writes to {} too", path);
        if (path == "-") return;
        refuse_other_kind(path,
                          type_of(stage) == "jsonl" ? OutputKind::Records : OutputKind::Drawing);
      });
    }
    return written.contains("-");
  }

  Engine open_model(const YamlEntry& model, const CorePlan& plan) const {
    LoadOptions options{.threads = count_in(model, "threads", plan.engine_threads, 1),
                        .callbacks = options_.callbacks};
    if (const auto device = model.find("device")) options.device = device->text();
    std::optional<engine::Source> source;
    std::optional<Engine> engine;
    model.at("path").blame([&] { source.emplace(path_in(model.at("path"))); });
    model.blame([&] { engine = engine::load_from(std::move(*source), options); });
    return *engine;
  }

  std::unique_ptr<Stage> make_stage(const YamlEntry& stage, const CorePlan& plan) const {
    const std::string type = type_of(stage);
    if (type == "source") {
      return source_stage(sources_of(stage),
                          {.loop = count_in(stage, "loop", 1, 0, INT32_MAX),
                           .reconnect = seconds_in(stage, "reconnect"),
                           .threads = count_in(stage, "threads", plan.decoding_threads, 1)});
    }
    if (type == "jsonl") return jsonl_stage(path_in(stage.at("path")));
    if (type == "annotate") return annotate_stage(path_in(stage.at("path")));
    const Engine& engine = engines_[model_of(stage)];
    const Recipe& recipe = recipes_[model_of(stage)];
    if (type == "preprocess") return preprocess_stage(engine, recipe.preprocessing);
    if (type == "decode") return decode_stage(engine, recipe.decoding);
    const InferenceOptions usual;
    return inference_stage(engine,
                           {.batch = count_in(stage, "batch", usual.batch, 1),
                            .wait = seconds_in(stage, "wait").value_or(usual.wait),
                            .workers = count_in(stage, "workers", plan.workers(engine), 1)});
  }

  std::string path_;
  const PipelineFileOptions& options_;
  YamlEntry file_;
  std::vector<YamlEntry> models_;
  std::vector<YamlEntry> stages_;
  std::vector<Recipe> recipes_;
  std::vector<Engine> engines_;
};

}  // namespace

LoadedPipeline load_pipeline(Pipeline& pipeline, const std::string& path,
                             const PipelineFileOptions& options) {
  return PipelineFile(path, options).assemble(pipeline);
}

}  // namespace ferrule::stream
