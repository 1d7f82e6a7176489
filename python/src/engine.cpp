// Engines, for the classes and functions of ferrule/_engine.py.
#include "ferrule/engine.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <map>
#include <utility>

#include "base/thread_pool.h"
#include "bindings.h"
#include "descriptions.h"
#include "dlpack.h"
#include "ferrule/text.h"
#include "gil.h"
#include "interrupts.h"
#include "options.h"
#include "raw_memory.h"
#include "values.h"

namespace ferrule::python {
namespace {

/// `gpu_id` is the GPU that the value is on, if it is on one.
nb::object output_to_python(Value value, int gpu_id) {
  return value.is_tensor() && value.tensor().is_on_device() ? to_dlpack(value.tensor(), gpu_id)
                                                            : to_python(std::move(value));
}

/// An engine, with its output names cached as Python strings so that no run has to create them.
class BoundEngine {
 public:
  explicit BoundEngine(const Engine& engine) : engine_(engine) {
    for (const ValueInfo& output : engine.outputs()) output_names_.push_back(to_text(output.name));
  }

  const Engine& engine() const { return engine_; }

  nb::dict run(const nb::dict& feeds, nb::handle cancel, nb::handle wanted) const {
    Lenders lenders;
    int gpu_id = 0;
    const Values inputs = convert_inputs(feeds, lenders, gpu_id);
    Values outputs;
    Interrupts interrupts(cancel);
    RunOptions options = interrupts.options();
    if (!wanted.is_none()) options.outputs = from_texts(wanted);
    without_gil([&] { outputs = engine_.run(inputs, options); });
    nb::dict results;
    for (size_t i = 0; i < output_names_.size(); ++i) {
      // A model may list an output twice; the first takes the value.
      if (auto entry = outputs.extract(engine_.outputs()[i].name)) {
        results[output_names_[i]] = output_to_python(std::move(entry.mapped()), gpu_id);
      }
    }
    return results;
  }

  /// Sets `gpu_id` if an input is on a GPU.
  Values convert_inputs(const nb::dict& feeds, Lenders& lenders, int& gpu_id) const {
    lenders.reserve(feeds.size());
    Values inputs;
    for (const auto [key, object] : feeds) {
      if (!nb::isinstance<nb::str>(key)) throw nb::type_error("the names of inputs must be str");
      std::string name = from_text(key);
      Value value = convert_input(name, nb::borrow(object), lenders, gpu_id);
      inputs.emplace(std::move(name), std::move(value));
    }
    return inputs;
  }

 private:
  /// Null for a name that the model lacks, which the run then reports.
  const ValueType* input_type(const std::string& name) const {
    for (const auto* inputs : {&engine_.inputs(), &engine_.inputs_with_defaults()}) {
      for (const ValueInfo& input : *inputs) {
        if (input.name == name) return &input.type;
      }
    }
    return nullptr;
  }

  Value convert_input(const std::string& name, const nb::object& object, Lenders& lenders,
                      int& gpu_id) const {
    try {
      if (is_array(object)) return from_array(object, lenders);
      if (nb::isinstance<OpaqueTensor>(object)) return nb::cast<OpaqueTensor&>(object).tensor;
      if (const std::optional<DeviceTensor> found = from_dlpack(object)) {
        gpu_id = found->gpu_id;
        return found->tensor;
      }
      const ValueType* type = input_type(name);
      return from_python(object, type == nullptr ? ValueType() : *type, lenders);
    } catch (const Error& error) {
      throw Error(error.kind(), "input \"" + name + "\": " + error.what());
    }
  }

  Engine engine_;
  std::vector<nb::object> output_names_;
};

/// Runs that keep state, or that write outputs into the caller's memory. One thread uses it at a
/// time.
class BoundContext {
 public:
  explicit BoundContext(const BoundEngine& engine) : engine_(engine), context_(engine.engine()) {}

  Context& context() { return context_; }

  void keep_state(nb::handle input, nb::handle output) {
    context_.keep_state(from_text(input), from_text(output));
    states_[from_text(input)] = from_text(output);
  }

  nb::object state(const std::string& input) const {
    return output_to_python(context_.state(input), gpu_id_);
  }

  /// Returns the `wanted` outputs that have no buffer.
  nb::dict run(const nb::dict& feeds, const nb::dict& buffers, nb::handle cancel,
               nb::handle wanted) {
    forget_last_run();
    Lenders lenders;
    for (auto& [name, value] : engine_.convert_inputs(feeds, lenders, gpu_id_)) {
      // A state outlasts the call if the run fails.
      const bool is_state = states_.contains(name);
      const bool is_lent = is_state && value.is_tensor() && !value.tensor().is_on_device();
      context_.set_input(name, is_lent ? value.tensor().clone() : std::move(value));
      if (!is_state) inputs_.push_back(name);
    }
    for (const auto [key, memory] : buffers) {
      std::string name = from_text(key);
      context_.set_output(name, view_memory(memory));
      outputs_.push_back(std::move(name));
    }
    Interrupts interrupts(cancel);
    RunOptions options = interrupts.options();
    const std::vector<std::string>& names = options.outputs.emplace(from_texts(wanted));
    without_gil([&] { context_.run(options); });
    nb::dict results;
    for (const std::string& name : names) {
      const nb::object key = to_text(name);
      if (buffers.contains(key)) continue;
      const auto kept =
          std::ranges::find_if(states_, [&](const auto& pair) { return pair.second == name; });
      results[key] = kept != states_.end() ? state(kept->first)
                                           : output_to_python(context_.output(name), gpu_id_);
    }
    return results;
  }

 private:
  /// Unbinds the last run's inputs and buffers, whose memory may have been freed since.
  void forget_last_run() {
    for (const std::string& name : std::exchange(inputs_, {})) context_.set_input(name, Value());
    for (const std::string& name : std::exchange(outputs_, {})) context_.set_output(name, Tensor());
  }

  BoundEngine engine_;
  Context context_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  std::map<std::string, std::string> states_;
  int gpu_id_ = 0;
};

struct BoundThreadPool {
  explicit BoundThreadPool(int threads) : pool(make_thread_pool(threads)) {}

  std::shared_ptr<ThreadPool> pool;
};

/// Calls `open` with the path that a str holds, or with the content of bytes and its owner.
template <class Options, class Open>
BoundEngine open_engine(nb::handle source, const Options& options, Open open) {
  std::optional<Engine> engine;
  if (nb::isinstance<nb::bytes>(source)) {
    const auto bytes = nb::borrow<nb::bytes>(source);
    const std::span content(static_cast<const std::byte*>(bytes.data()), bytes.size());
    const std::shared_ptr<const void> owner = share(bytes);
    without_gil([&] { engine.emplace(open(content, options, owner)); });
  } else {
    const std::string path = from_text(source);
    without_gil([&] { engine.emplace(open(path, options)); });
  }
  return BoundEngine(*engine);
}

BoundEngine build_engine(nb::handle source, int threads, std::string precision, std::string device,
                         const nb::dict& shapes, const nb::dict& min_shapes,
                         const nb::dict& opt_shapes, const nb::dict& max_shapes,
                         std::optional<int64_t> max_batch, std::optional<size_t> workspace,
                         double tune, const nb::list& calibrate, std::optional<double> max_error,
                         nb::handle notice, nb::handle progress, bool memory_map,
                         const BoundThreadPool* shared) {
  Lenders lenders;
  Interrupts interrupts{nb::none()};
  const BuildOptions options{.threads = threads,
                             .precision = std::move(precision),
                             .device = std::move(device),
                             .shapes = to_shapes(shapes),
                             .min_shapes = to_shapes(min_shapes),
                             .opt_shapes = to_shapes(opt_shapes),
                             .max_shapes = to_shapes(max_shapes),
                             .max_batch = max_batch,
                             .workspace = workspace,
                             .tune = tune,
                             .calibrate = to_samples(calibrate, lenders),
                             .max_error = max_error,
                             .callbacks = to_callbacks(notice, progress, interrupts),
                             .memory_map = memory_map,
                             .thread_pool = shared == nullptr ? nullptr : shared->pool};
  return open_engine(source, options, [](const auto&... given) { return build(given...); });
}

BoundEngine build_decoder_engine(nb::handle path, std::string precision, std::string device,
                                 nb::handle notice, const BoundThreadPool& shared) {
  Interrupts interrupts{nb::none()};
  const BuildOptions options{.precision = std::move(precision),
                             .device = std::move(device),
                             .callbacks = to_callbacks(notice, nb::none(), interrupts),
                             .thread_pool = shared.pool};
  const std::string name = from_text(path);
  std::optional<Engine> engine;
  without_gil([&] { engine.emplace(text::build_decoder(name, options)); });
  return BoundEngine(*engine);
}

BoundEngine load_engine(nb::handle source, int threads, std::string device, nb::handle notice,
                        nb::handle progress, bool memory_map, const BoundThreadPool* shared) {
  Interrupts interrupts{nb::none()};
  const LoadOptions options{.threads = threads,
                            .device = std::move(device),
                            .callbacks = to_callbacks(notice, progress, interrupts),
                            .memory_map = memory_map,
                            .thread_pool = shared == nullptr ? nullptr : shared->pool};
  return open_engine(source, options, [](const auto&... given) { return load(given...); });
}

}  // namespace

const Engine& engine_in(nb::handle bound) { return nb::cast<const BoundEngine&>(bound).engine(); }

Values inputs_for(nb::handle bound, const nb::dict& feeds, Lenders& lenders) {
  int device = 0;
  return nb::cast<const BoundEngine&>(bound).convert_inputs(feeds, lenders, device);
}

void bind_engine(nb::module_& module) {
  using nb::arg;
  using Self = const BoundEngine&;
  nb::class_<BoundEngine>(module, "Engine")
      .def("run", &BoundEngine::run, arg("feeds"), arg("cancel").none(),
           arg("outputs") = nb::none())
      .def("caches",
           [](Self self) {
             nb::dict caches;
             for (const auto& [past, present] : find_caches(self.engine()))
               caches[to_text(past)] = to_text(present);
             return caches;
           })
      .def("inputs", [](Self self) { return describe(self.engine().inputs()); })
      .def("inputs_with_defaults",
           [](Self self) { return describe(self.engine().inputs_with_defaults()); })
      .def("outputs", [](Self self) { return describe(self.engine().outputs()); })
      .def("metadata", [](Self self) { return describe(self.engine().metadata()); })
      .def("device", [](Self self) { return self.engine().device(); })
      .def("threads", [](Self self) { return self.engine().threads(); })
      .def("report",
           [](Self self) {
             Report report;
             without_gil([&] { report = self.engine().report(); });
             return describe(report);
           })
      .def("save",
           [](Self self, nb::handle path) {
             const std::string text = from_text(path);
             without_gil([&] { self.engine().save(text); });
           })
      .def("to_bytes",
           [](Self self) {
             std::vector<std::byte> bytes;
             without_gil([&] { bytes = self.engine().to_bytes(); });
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("release_memory",
           [](Self self) { without_gil([&] { self.engine().release_memory(); }); });

  nb::class_<BoundContext>(module, "Context")
      .def(nb::init<Self>())
      .def("run", &BoundContext::run, arg("feeds"), arg("buffers"), arg("cancel").none(),
           arg("outputs"))
      .def("keep_state", &BoundContext::keep_state)
      .def("state", &BoundContext::state)
      .def("truncate_state",
           [](BoundContext& self, int64_t length) { self.context().truncate_state(length); })
      .def("reset_state", [](BoundContext& self) { self.context().reset_state(); });

  nb::class_<BoundThreadPool>(module, "ThreadPool")
      .def(nb::init<int>(), arg("threads"))
      .def("threads", [](const BoundThreadPool& self) { return self.pool->size(); });

  module.def("build", build_engine, arg("source"), arg("threads"), arg("precision"), arg("device"),
             arg("shapes"), arg("min_shapes"), arg("opt_shapes"), arg("max_shapes"),
             arg("max_batch").none(), arg("workspace").none(), arg("tune"), arg("calibrate"),
             arg("max_error").none(), arg("notice"), arg("progress").none(), arg("memory_map"),
             arg("thread_pool").none());
  module.def("build_decoder", build_decoder_engine);
  module.def("load", load_engine, arg("source"), arg("threads"), arg("device"), arg("notice"),
             arg("progress").none(), arg("memory_map"), arg("thread_pool").none());
  module.def("set_memory_limit", set_memory_limit, arg("limit").none());
  module.def("version", version);
}

}  // namespace ferrule::python
