// `ferrule stream`: a pipeline from its file, whose format docs/video.md describes.
#include "cli/vision/pipeline_file.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/check.h"
#include "cli/commands.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "cli/vision/cores.h"
#include "cli/vision/settings.h"
#include "cli/vision/watch.h"
#include "cli/vision/yaml_entry.h"
#include "engine/file/source.h"
#include "formats/csv/text_stream.h"
#include "pipeline/outputs/overwriting.h"
#include "pipeline/sources/listing.h"

namespace ferrule::cli {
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
  explicit PipelineFile(const Arguments& arguments)
      : arguments_(arguments), file_(arguments.model, arguments.encoding) {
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
    for (size_t i = 0; i < stages_.size(); ++i) check_what_reaches(i);
  }

  void run() {
    WatchedPipeline watched;
    const bool writes_records_out = assemble(watched.pipeline());
    start(watched);
    watched.finish(arguments_.json, writes_records_out);
  }

  /// Returns whether a stage writes to standard output.
  bool assemble(stream::Pipeline& pipeline) {
    std::vector<std::string> sources;
    for (const YamlEntry& stage : stages_) {
      std::ranges::move(sources_of(stage), std::back_inserter(sources));
    }
    const CorePlan plan(sources, arguments_.threads);
    const bool writes_records_out = check_outputs();
    for (const YamlEntry& model : models_) engines_.push_back(open_model(model, plan));

    for (const YamlEntry& stage : stages_) {
      stage.blame([&] { pipeline.add(stage.key(), make_stage(stage, plan)); });
    }
    for (const YamlEntry& stage : stages_) {
      if (type_of(stage) == "source") continue;
      const int capacity = count_in(stage, "queue", stream::Pipeline::kUsualCapacity, 1);
      for (const YamlEntry& from : stage.at("from").items()) {
        from.blame([&] { pipeline.connect(from.text(), stage.key(), capacity); });
      }
    }
    for (const YamlEntry& stage : stages_) check_paths_to(stage);
    return writes_records_out;
  }

 private:
  /// Gives the line of a stage that cannot start.
  void start(WatchedPipeline& watched) const {
    try {
      watched.start();
    } catch (const Error& error) {
      const std::string_view text = error.what();
      for (const YamlEntry& stage : stages_) {
        const std::string prefix = fmt::format("stage \"{}\": ", stage.key());
        if (text.starts_with(prefix)) stage.refuse(std::string(text.substr(prefix.size())));
      }
      throw;
    }
  }

  static std::string type_of(const YamlEntry& stage) { return stage.at("type").text(); }
  static bool is_sink(const YamlEntry& stage) {
    return type_of(stage) == "jsonl" || type_of(stage) == "annotate";
  }

  /// Paths start from the file's folder.
  std::string path_in(const YamlEntry& entry) const {
    std::string path = entry.text();
    if (path == "-" || stream::is_address(path)) return path;
    return std::filesystem::path(arguments_.model).parent_path() / path;
  }

  Recipe recipe_in(const YamlEntry& model) const {
    Keys keys{"path", "preset", "device", "threads", "encoding"};
    for (const Setting& setting : recipe_settings()) keys.emplace_back(setting.name);
    model.expect_keys(keys);
    std::string encoding = arguments_.encoding;
    if (const auto name = model.find("encoding")) {
      encoding = name->text();
      name->blame([&] { csv::check_encoding(encoding); });
    }
    Recipe recipe;
    if (const auto name = model.find("preset")) name->blame([&] { recipe = preset(name->text()); });
    for (const Setting& setting : recipe_settings()) {
      const auto entry = model.find(setting.name);
      if (!entry) continue;
      std::string text;
      for (const YamlEntry& item : entry->items()) text += (text.empty() ? "" : ",") + item.text();
      if (entry->key() == "labels") text = path_in(*entry);
      entry->blame([&] { apply_setting(setting, text, encoding, recipe); });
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

  /// Inference needs frames that are preprocessed for its model, and decoding those that it ran on.
  void check_what_reaches(size_t index) const {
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

  /// Each frame may come to a stage only once. There must be no circle.
  void check_paths_to(const YamlEntry& stage) const {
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
  }

  std::vector<std::string> sources_of(const YamlEntry& stage) const {
    std::vector<std::string> sources;
    if (type_of(stage) != "source") return sources;
    const std::string folder = std::filesystem::path(arguments_.model).parent_path();
    for (const YamlEntry& entry : stage.at("path").items()) {
      sources.push_back(stream::source_from(folder, entry.text()));
      const std::string path = stream::split_source(sources.back()).address;
      std::error_code ignored;
      if (stream::kind_of(path) == stream::SourceKind::VideoFile &&
          !std::filesystem::exists(path, ignored)) {
        entry.refuse(fmt::format("there is no file {}", stream::public_name(path)));
      }
    }
    return sources;
  }

  /// Returns whether one is standard output. The pipeline itself guards its sources.
  bool check_outputs() const {
    stream::FilesRead read;
    read.add(arguments_.model);
    for (const YamlEntry& model : models_) {
      const std::string path = path_in(model.at("path"));
      read.add(path);
      for (const std::string& file : stream::parts_of(engine::model_file(path)).weights)
        read.add(file);
      if (const auto labels = model.find("labels")) read.add(path_in(*labels));
    }
    std::set<std::string> written;
    for (const YamlEntry& stage : stages_) {
      if (!is_sink(stage)) continue;
      const YamlEntry entry = stage.at("path");
      const std::string path = stream::is_standard_output(path_in(entry)) ? "-" : path_in(entry);
      entry.blame([&] {
        read.refuse(path);
        require(written.insert(std::filesystem::path(path).lexically_normal()).second,
                "another stage writes to {} too", path);
      });
      if (path == "-") continue;
      try {
        refuse_other_kind(path, type_of(stage) == "jsonl" ? Output::Text : Output::Annotation);
      } catch (const UsageError& error) {
        entry.refuse(error.what());
      }
    }
    return written.contains("-");
  }

  Engine open_model(const YamlEntry& model, const CorePlan& plan) const {
    Arguments options;
    options.threads = count_in(model, "threads", plan.engine_threads, 1);
    if (const auto device = model.find("device")) options.device = device->text();
    std::optional<engine::Source> source;
    std::optional<Engine> engine;
    model.at("path").blame([&] { source.emplace(path_in(model.at("path"))); });
    model.blame([&] { engine = open_engine(*source, options); });
    return *engine;
  }

  std::unique_ptr<stream::Stage> make_stage(const YamlEntry& stage, const CorePlan& plan) const {
    const std::string type = type_of(stage);
    if (type == "source") {
      return stream::source_stage(
          sources_of(stage), {.loop = count_in(stage, "loop", 1, 0, INT32_MAX),
                              .reconnect = seconds_in(stage, "reconnect"),
                              .threads = count_in(stage, "threads", plan.decoding_threads, 1)});
    }
    if (type == "jsonl") return stream::jsonl_stage(path_in(stage.at("path")));
    if (type == "annotate") return stream::annotate_stage(path_in(stage.at("path")));
    const Engine& engine = engines_[model_of(stage)];
    const Recipe& recipe = recipes_[model_of(stage)];
    if (type == "preprocess") return stream::preprocess_stage(engine, recipe.preprocessing);
    if (type == "decode") return stream::decode_stage(engine, recipe.decoding);
    const stream::InferenceOptions usual;
    return stream::inference_stage(
        engine, {.batch = count_in(stage, "batch", usual.batch, 1),
                 .wait = seconds_in(stage, "wait").value_or(usual.wait),
                 .workers = count_in(stage, "workers", plan.workers(engine), 1)});
  }

  const Arguments& arguments_;
  YamlEntry file_;
  std::vector<YamlEntry> models_;
  std::vector<YamlEntry> stages_;
  std::vector<Recipe> recipes_;
  std::vector<Engine> engines_;
};

}  // namespace

void assemble_pipeline(const Arguments& arguments, stream::Pipeline& pipeline) {
  PipelineFile(arguments).assemble(pipeline);
}

void stream_command(const Arguments& arguments) { PipelineFile(arguments).run(); }

}  // namespace ferrule::cli
