#pragma once

#include <list>
#include <memory>

#include "engine/signature.h"
#include "ortapi/job_queue.h"
#include "ortapi/ports.h"
#include "ortapi/session_options.h"

namespace ferrule::ortapi {

/// All that a run needs of a session. Thread-safe.
struct LoadedModel {
  Engine engine;
  Ports ports;
  Provider provider;
  /// The model's version, or ONNX Runtime's mark for none.
  int64_t version;
  ferrule::engine::Signature signature{engine.inputs(), engine.inputs_with_defaults(),
                                       engine.outputs()};
  /// Guarded by brief_lock().
  mutable std::list<Context> idle_contexts;
};

}  // namespace ferrule::ortapi

struct OrtSession {
  /// Shared with bindings and queued runs, which programs release in any order.
  std::shared_ptr<const ferrule::ortapi::LoadedModel> model;
  ferrule::ortapi::JobQueue queued_runs;
};
