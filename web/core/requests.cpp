// The module's only entry point, which takes requests as JSON. Each instance holds one engine.
#include <memory>
#include <optional>
#include <set>

#include "base/check.h"
#include "core/descriptions.h"
#include "core/gpu.h"
#include "core/host.h"
#include "core/pictures.h"
#include "engine/build/devices.h"
#include "engine/file/engine_file.h"
#include "engine/open.h"

namespace ferrule::web {
namespace {

void tell(const char* key, Json content) {
  Json news;
  news[key] = std::move(content);
  const std::string text = news.dump(-1, ' ', false, Json::error_handler_t::replace);
  ferrule_tell(text.data(), text.size());
}

void tell_error(ErrorKind kind, const std::string& message) {
  constexpr const char* kKinds[] = {
      "invalid_argument", "invalid_model", "unsupported", "file", "limit", "device", "cancelled"};
  Json error;
  error["kind"] = kKinds[static_cast<int>(kind)];
  error["message"] = message;
  tell("error", std::move(error));
}

class Instance {
 public:
  Json answer(const Json& request) {
    const auto job = request.at("job").get<std::string>();
    if (job == "add file") return add_file(request);
    if (job == "open") return open(request);
    if (!engine_) fail("no model is open");
    if (job == "preprocess") return pictures_.preprocess(*engine_, request);
    if (job == "decode boxes") return pictures_.decode_boxes(*engine_, request);
    return run(*engine_, request);
  }

 private:
  /// Allocates a file's buffer and returns its address. No size means that the file is missing.
  Json add_file(const Json& request) {
    std::optional<Bytes>& file = files_[request.at("name").get<std::string>()];
    if (!request.contains("size")) return {};
    const auto size = request.at("size").get<uint64_t>();
    const std::shared_ptr<void> memory = allocate(size);
    file = Bytes{{static_cast<const std::byte*>(memory.get()), static_cast<size_t>(size)}, memory};
    return address_to_json(memory.get());
  }

  /// Opens the model, which is the file with an empty name. Returns the names of the files that
  /// must still be fetched, or else a description of the engine.
  Json open(const Json& request) {
    Json answer;
    std::set<std::string> wanted;
    onnx::ReadOptions reading{.name = request.at("name").get<std::string>()};
    reading.find_file = [&](const std::string& name) {
      const auto found = files_.find(name);
      if (found != files_.end()) return found->second;
      wanted.insert(name);
      return std::optional<Bytes>();
    };
    std::optional<engine::Source> source;
    try {
      source.emplace(files_.at("").value_or(Bytes()), reading);
    } catch (const Error&) {
      if (wanted.empty()) throw;
    }
    if (!source || !wanted.empty()) {
      answer["wanted"] = wanted;
      return answer;
    }
    files_.clear();
    engine_ = make_engine(std::move(*source), request);
    context_.emplace(*engine_);
    answer["engine"] = describe_engine(*engine_);
    return answer;
  }

  static Engine make_engine(engine::Source source, const Json& request) {
    BuildOptions options{.threads = request.at("threads"),
                         .precision = request.at("precision").get<std::string>(),
                         .device = request.at("device").get<std::string>()};
    options.callbacks.notice = [](const std::string& text) { tell("notice", text); };
    options.callbacks.progress = [](const std::string& stage, size_t done, size_t total) {
      Json progress;
      progress["stage"] = stage;
      progress["done"] = done;
      progress["total"] = total;
      tell("progress", std::move(progress));
    };
    for (const auto& [name, sizes] : request.at("shapes").get_ref<const Json::object_t&>()) {
      options.shapes[name] = shape_from(sizes);
    }
    if (options.shapes.empty() && options.precision.empty()) {
      return engine::load_from(std::move(source),
                               {options.threads, options.device, options.callbacks});
    }
    if (const engine::SectionReader* file = source.engine_file();
        file != nullptr && options.precision.empty()) {
      const std::string saved = engine::read_options(*file).precision;
      const std::optional<Precision> known = find_precision(saved);
      if (known && backends::find_device(options.device).backend.supports(*known)) {
        options.precision = saved;
      }
    }
    return engine::build_from(std::move(source), options);
  }

  Json run(const Engine& engine, const Json& request) {
    results_.clear();
    // The inputs are the caller's memory, so the context must release them even if the run fails.
    const auto clear = [](Context* used) { used->clear(); };
    const std::unique_ptr<Context, decltype(clear)> context(&context_.value(), clear);
    for (const auto& [name, value] : request.at("inputs").get_ref<const Json::object_t&>()) {
      context->set_input(name, value_from(value));
    }
    Json answer = Json::array();
    if (request.at("job") == "profile") {
      for (const Step& step : profile(*context)) answer.push_back(web::describe_step(step));
      return answer;
    }
    Json on_gpu;
    if (request.contains("buffers")) {
      on_gpu = run_into_buffers(engine, *context, request.at("buffers"));
    } else {
      context->run();
    }
    for (const ValueInfo& output : engine.outputs()) {
      answer.push_back(on_gpu.contains(output.name)
                           ? on_gpu.at(output.name)
                           : value_to_json(results_.emplace_back(context->output(output.name))));
    }
    return answer;
  }

  std::map<std::string, std::optional<Bytes>> files_;
  std::optional<Engine> engine_;
  std::optional<Context> context_;
  Pictures pictures_;
  /// Keeps alive the outputs whose addresses are in the last answer.
  std::vector<Value> results_;
};

}  // namespace

/// Handles a request, and sends the answer or an error through ferrule_tell() before it returns.
extern "C" void ferrule_call(const char* request, size_t size) {
  static Instance instance;
  try {
    tell("answer", instance.answer(Json::parse(request, request + size)));
  } catch (const Error& error) {
    tell_error(error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    tell_error(ErrorKind::Limit, "out of memory");
  } catch (const std::length_error&) {
    tell_error(ErrorKind::Limit, "out of memory");
  } catch (const std::exception& error) {
    tell_error(ErrorKind::InvalidArgument, error.what());
  }
}

}  // namespace ferrule::web
