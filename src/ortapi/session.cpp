// Making sessions, and what they say of their inputs and outputs.
#include "ortapi/session.h"

#include "engine/build/devices.h"
#include "engine/open.h"
#include "formats/onnx/notes.h"
#include "formats/onnx/writer.h"
#include "ortapi/allocators.h"
#include "ortapi/environment.h"
#include "ortapi/model_edits.h"
#include "ortapi/table.h"
#include "ortapi/type_info.h"

/// Empty, because each engine packs its own weights.
struct OrtPrepackedWeightsContainer {};

namespace ferrule::ortapi {
namespace {

bool has_entry(const OrtSessionOptions& options, std::string_view key, std::string_view value) {
  const char* found = find_entry(options.entries, key);
  return found != nullptr && found == value;
}

/// Configuration entries are hints and are ignored, except those that promise a file or a failure.
void check_promises(const OrtSessionOptions& options) {
  if (has_entry(options, "session.disable_cpu_ep_fallback", "1")) {
    refuse(OrtErrorCode::Fail,
           "Ferrule runs on the CPU whatever a GPU lacks. Unset session.disable_cpu_ep_fallback");
  }
  if (has_entry(options, "ep.context_enable", "1")) {
    fail(ErrorKind::Unsupported,
         "Ferrule writes no EPContext model. Unset ep.context_enable, and use `ferrule build`");
  }
  if (!options.saved_path.empty() && !has_entry(options, "session.save_model_format", "ONNX") &&
      (options.saved_path.ends_with(".ort") ||
       has_entry(options, "session.save_model_format", "ORT"))) {
    fail(ErrorKind::Unsupported, "Ferrule cannot write the ORT format. Save the model as ONNX");
  }
}

Logger session_logger(const OrtEnv& environment, const OrtSessionOptions& options) {
  Logger logger = environment.current_logger();
  logger.level = options.log_level.value_or(logger.level);
  if (!options.log_id.empty()) logger.id = options.log_id;
  if (options.log_function != nullptr) {
    logger.function = options.log_function;
    logger.state = options.log_state;
  }
  return logger;
}

int session_threads(const OrtEnv& environment, const OrtSessionOptions& options) {
  if (options.has_own_threads) return options.threads;
  if (!environment.threads) {
    refuse(OrtErrorCode::Fail,
           "the session has no threads of its own, and nor has the environment. Make that with "
           "CreateEnvWithGlobalThreadPools");
  }
  return *environment.threads;
}

/// Where a model is: at a path, or else in bytes.
struct Origin {
  std::string path;
  std::span<const std::byte> bytes;
};

Origin origin_at(PathArgument path) {
  if (path.text.empty()) refuse(OrtErrorCode::NoSuchFile, "the model's path is empty");
  return {std::move(path.text)};
}

Origin origin_in(const void* data, size_t size) {
  return {.bytes = array_of(static_cast<const std::byte*>(data), size, "bytes")};
}

engine::Source read_source(const Origin& origin, const OrtSessionOptions& options) try {
  const onnx::ReadOptions reading = external_data_options(options, origin.path);
  return origin.path.empty() ? engine::Source(Bytes{origin.bytes}, reading)
                             : engine::Source(origin.path, reading);
} catch (const Error& error) {
  if (error.kind() == ErrorKind::File) throw Refusal(OrtErrorCode::NoSuchFile, error.what());
  if (error.kind() != ErrorKind::InvalidModel) throw;
  throw Refusal(OrtErrorCode::InvalidProtobuf, error.what());
}

Engine build_engine(const engine::Source& source, const LoadOptions& options,
                    const Provider& provider) try {
  // An engine file has its own precision and limits, which a build would drop.
  if (source.engine_file() != nullptr || !provider.gpu_id || !provider.uses_tf32) {
    return engine::load_from(source, options);
  }
  return engine::build_from(source, BuildOptions{.threads = options.threads,
                                                 .precision = engine::kModelOrTf32,
                                                 .device = options.device,
                                                 .callbacks = options.callbacks});
} catch (const Error& error) {
  // The options have been checked by now, so the model is at fault.
  if (error.kind() != ErrorKind::InvalidArgument) throw;
  throw Refusal(OrtErrorCode::InvalidGraph, error.what());
}

OrtSession* open_session(const OrtEnv& environment, const Origin& origin,
                         const OrtSessionOptions* given) {
  const OrtSessionOptions defaults;
  const OrtSessionOptions& options = given == nullptr ? defaults : *given;
  check_promises(options);
  const Logger logger = session_logger(environment, options);
  if (options.asks_for_profile) {
    logger.warn("No profile is written through the C API. Use `ferrule bench MODEL --profile`.");
  }
  const auto check_not_cancelled = [&] {
    if (options.is_load_cancelled)
      refuse(OrtErrorCode::ModelLoadCanceled, "the load was cancelled");
  };
  const Provider provider = options.provider.value_or(Provider());
  const LoadOptions loading{
      .threads = session_threads(environment, options),
      .device = provider.gpu_id ? fmt::format("cuda:{}", *provider.gpu_id) : "cpu",
      .callbacks = {
          .notice = [&](const std::string& text) { logger.warn(text); },
          .progress = [&](const std::string&, size_t, size_t) { check_not_cancelled(); }}};

  check_not_cancelled();
  engine::Source source = read_source(origin, options);
  apply_edits(options, source);
  const Engine engine = build_engine(source, loading, provider);
  if (!options.saved_path.empty()) {
    // The original model is saved, because no other runtime could open Ferrule's fused operators.
    ThreadPool alone(1);
    onnx::save_model(source.model(alone), options.saved_path);
  }
  logger.announce_session(source.name());
  const ir::Model* model = source.onnx_model();
  const int64_t version = model == nullptr ? engine.metadata().version
                                           : onnx::notes_of(*model).version.value_or(INT64_MAX);
  return new OrtSession{std::make_shared<const LoadedModel>(
      LoadedModel{engine, ports_of(engine, model), provider, version})};
}

void fill_opening_slots(OrtApi& api) {
  using Env = const OrtEnv&;
  using Options = const OrtSessionOptions*;
  using Packed = OrtPrepackedWeightsContainer;
  api.CreateSession = [](Env environment, PathArgument path, Options options, OrtSession*& out) {
    out = nullptr;
    out = open_session(environment, origin_at(std::move(path)), options);
  };
  api.CreateSessionFromArray = [](Env environment, const void* data, size_t size, Options options,
                                  OrtSession*& out) {
    out = nullptr;
    out = open_session(environment, origin_in(data, size), options);
  };
  api.CreateSessionWithPrepackedWeightsContainer = [](Env environment, PathArgument path,
                                                      Options options, Packed*, OrtSession*& out) {
    out = nullptr;
    out = open_session(environment, origin_at(std::move(path)), options);
  };
  api.CreateSessionFromArrayWithPrepackedWeightsContainer = [](Env environment, const void* data,
                                                               size_t size, Options options,
                                                               Packed*, OrtSession*& out) {
    out = nullptr;
    out = open_session(environment, origin_in(data, size), options);
  };
  api.ReleaseSession.deletes();
  api.CreatePrepackedWeightsContainer = [](Packed*& out) { out = new Packed; };
  api.ReleasePrepackedWeightsContainer.deletes();
}

const Port& port_at(const std::vector<Port>& ports, size_t index) {
  if (index >= ports.size()) {
    refuse(OrtErrorCode::Fail, "the index is {}, but the model has only {} of them", index,
           ports.size());
  }
  return ports[index];
}

template <std::vector<Port> Ports::* List>
void fill_port_slots(auto& count, auto& name, auto& type) {
  count = [](const OrtSession& session, size_t& out) { out = (session.model->ports.*List).size(); };
  name = [](const OrtSession& session, size_t index, OrtAllocator& allocator, char*& out) {
    out = allocate_text(allocator, port_at(session.model->ports.*List, index).name).release();
  };
  type = [](const OrtSession& session, size_t index, OrtTypeInfo*& out) {
    const Port& port = port_at(session.model->ports.*List, index);
    out = new OrtTypeInfo(port.type, port.denotation);
  };
}

template <std::vector<Port> Ports::* List>
void fill_placement_slots(auto& memory, auto& device) {
  static constexpr auto kCheckRoom = [](const OrtSession& session, size_t room) {
    const size_t count = (session.model->ports.*List).size();
    require(room == count, "there is room for {}, but the model has {} of them", room, count);
  };
  memory = [](const OrtSession& session, const OrtMemoryInfo** out, size_t room) {
    kCheckRoom(session, room);
    const std::optional<int> gpu_id = session.model->provider.gpu_id;
    for (size_t i = 0; const OrtMemoryInfo*& place : array_of(out, room, "results")) {
      const ValueType& type = (session.model->ports.*List)[i++].type;
      const bool is_on_gpu =
          gpu_id && type.kind == Value::Kind::Tensor && type.element_type != DataType::String;
      place =
          &place_of(allocator_for(is_on_gpu ? OrtMemoryInfo::on_gpu(*gpu_id) : OrtMemoryInfo()));
    }
  };
  // Only plug-in providers have devices.
  device = [](const OrtSession& session, const OrtEpDevice** out, size_t room) {
    kCheckRoom(session, room);
    std::ranges::fill(array_of(out, room, "results"), nullptr);
  };
}

}  // namespace

void fill_session_slots(OrtApi& api) {
  fill_opening_slots(api);
  fill_port_slots<&Ports::inputs>(api.SessionGetInputCount, api.SessionGetInputName,
                                  api.SessionGetInputTypeInfo);
  fill_port_slots<&Ports::outputs>(api.SessionGetOutputCount, api.SessionGetOutputName,
                                   api.SessionGetOutputTypeInfo);
  fill_port_slots<&Ports::overridable_initializers>(api.SessionGetOverridableInitializerCount,
                                                    api.SessionGetOverridableInitializerName,
                                                    api.SessionGetOverridableInitializerTypeInfo);
  fill_placement_slots<&Ports::inputs>(api.SessionGetMemoryInfoForInputs,
                                       api.SessionGetEpDeviceForInputs);
  fill_placement_slots<&Ports::outputs>(api.SessionGetMemoryInfoForOutputs,
                                        api.SessionGetEpDeviceForOutputs);

  api.CreateAllocator = [](const OrtSession& session, const OrtMemoryInfo& place,
                           OrtAllocator*& out) {
    require(place.device_type == OrtMemoryInfoDeviceType::Cpu ||
                session.model->provider.gpu_id == place.id,
            "the session does not run on GPU {}. Append the CUDA provider for it", place.id);
    out = &allocator_for(place);
  };
  api.SessionReleaseCapturedGraph.accept();
  // As for a session that is not profiled.
  api.SessionEndProfiling = [](OrtSession&, OrtAllocator& allocator, char*& out) {
    out = allocate_text(allocator, "").release();
  };
  api.SessionGetProfilingStartTimeNs = [](const OrtSession&, uint64_t& out) { out = 0; };
}

}  // namespace ferrule::ortapi
