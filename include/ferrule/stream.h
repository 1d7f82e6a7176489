// Pipelines that take frames from cameras and files through stages, each on a thread of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/vision.h"

namespace ferrule::stream {

class Scheduler;
class Worker;

struct Source {
  /// The name that it was given; else its path, or the scheme, host and port of its address. Where
  /// built-in sources would share one, the later ones have "#2", "#3" and so on after it.
  std::string name;
  /// Whether it cannot be paused, as a camera. When a queue is full, its oldest frame is dropped.
  bool is_live = false;
  /// Frames per second (FPS); 0 for a picture.
  double frame_rate = 0;
  /// Whether a live source can wait for a while, as HLS can. Queues then drop none of its frames;
  /// the source does that itself, once it has fallen behind.
  bool is_buffered = false;
  /// The pixel aspect ratio: an upright pixel's displayed width over its height.
  double pixel_aspect = 1;
};

/// A picture, and what the stages so far have made of it. Copies share the pixels and the tensors,
/// so replace those rather than write to them. Their memory returns to a pool with the last copy.
struct Frame {
  std::shared_ptr<const Source> source;
  /// Both count from the source's first frame. The timestamp is in seconds.
  int64_t number = 0;
  double timestamp = 0;
  Picture picture;

  /// Preprocessing sets these, and inference releases the tensor.
  Tensor input;
  Placement placement;
  /// In the model's order, each with a batch size of one, in host memory.
  std::vector<Tensor> outputs;
  std::vector<Detection> detections;
};

/// A stage's access to its input and output queues, during one call of process().
class FERRULE_API Ports {
 public:
  /// Waits for a frame. Empty once all the stages before have ended, or the pipeline has failed.
  std::optional<Frame> receive(std::string_view port = "in");
  /// The same, and then takes what else comes within `seconds`, up to `most` frames in all.
  std::vector<Frame> receive_batch(size_t most, double seconds, std::string_view port = "in");
  /// Gives a frame to each stage that the port leads to, and waits while one's queue is full.
  void send(Frame frame, std::string_view port = "out");

  /// Whether sources should end.
  bool is_stopping() const;
  /// Sleeps, but wakes as soon as is_stopping().
  void sleep(double seconds);
  void notice(const std::string& text);
  /// A notice that the statistics keep as a failure. The pipeline goes on.
  void report_failure(const std::string& text);
  /// Which of the stage's workers this is, from 0.
  int worker() const;

 private:
  friend class Worker;
  explicit Ports(Worker& worker) : worker_(worker) {}

  Worker& worker_;
};

/// An exception from any of these functions stops the pipeline, and start() or wait() throws it.
class FERRULE_API Stage {
 public:
  virtual ~Stage() = default;

  /// The names of its ports. A stage with no inputs is a source.
  virtual std::vector<std::string> inputs() const { return {"in"}; }
  virtual std::vector<std::string> outputs() const { return {"out"}; }
  /// How many threads call process() at once. Frames leave in the order of their arrival.
  virtual int workers() const { return 1; }

  /// Called on the stage's thread, before any stage processes.
  virtual void init() {}
  /// Does one frame's or one batch's work, and is called until it returns false.
  virtual bool process(Ports& ports) = 0;
  /// Called on the same thread if init() returned, also when the pipeline fails.
  virtual void shut_down() {}
};

struct StageStatistics {
  std::string name;
  int64_t frames = 0;
  /// The seconds of a call of process() that handled frames, less its waits on queues.
  double mean_latency = 0;
  double max_latency = 0;
  /// The mean batch size: the frames that those calls received.
  double mean_batch = 0;
  /// The frames that wait for the stage, counted whenever one joins them.
  double mean_queue_depth = 0;
  int64_t max_queue_depth = 0;
  /// The live frames that were dropped because a queue was full.
  int64_t drops = 0;
};

struct Statistics {
  double seconds = 0;
  /// The frames that have reached the end of the pipeline.
  int64_t frames = 0;
  std::vector<StageStatistics> stages;
  /// Such as sources that were damaged or lost.
  std::vector<std::string> failures;
};

/// Add the stages, connect them, and start. From then on, any thread may call the rest.
class FERRULE_API Pipeline {
 public:
  static constexpr size_t kUsualCapacity = 4;

  /// `notice` is called on the stages' threads, one at a time. If unset, notices go to standard
  /// error.
  explicit Pipeline(std::function<void(const std::string& text)> notice = {});
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  /// Stops, and waits for the stages to shut down.
  ~Pipeline();

  void add(const std::string& name, std::unique_ptr<Stage> stage);
  /// Each end is "STAGE.PORT", or "STAGE" for its first port. Any number of queues may leave or
  /// enter a port, but they must not form a cycle.
  void connect(std::string_view from, std::string_view to, size_t capacity = kUsualCapacity);
  /// Connects a port to receive(). Live frames are dropped here too, so the caller gets fresh ones.
  void connect_to_caller(std::string_view from, size_t capacity = kUsualCapacity);

  /// Returns once every stage's init() has. Throws if two sources were given one name, or if a
  /// built-in sink would write over a source, or over a model, video or picture of another kind.
  void start();
  /// Ends the sources. Frames that are already in the pipeline are still processed.
  void stop();
  /// Whether every stage has ended within `seconds`. Throws the error that ended them, if any.
  bool wait(std::optional<double> seconds = {});
  /// The next frame for the caller. Empty if none comes within `seconds`, or at the end, where it
  /// waits and throws as wait() does.
  std::optional<Frame> receive(std::optional<double> seconds = {});
  /// Whether all stages have ended, and no frame is left to receive.
  bool is_done() const;

  Statistics statistics() const;

 private:
  friend class Scheduler;
  std::unique_ptr<Scheduler> scheduler_;
};

/// A stage that calls a function on each frame, and sends the frame on.
FERRULE_API std::unique_ptr<Stage> function_stage(std::function<void(Frame&)> function);

struct SourceOptions {
  /// How many times to read the files; 0 for endlessly.
  int64_t loop = 1;
  /// For how many seconds to try again when a camera is lost. If empty: without end, or for ten
  /// seconds if it has never given a frame.
  std::optional<double> reconnect;
  /// The threads that decode video.
  int threads = 1;
};

/// A source as messages show it. A path stays as it is. Of an address, even with a wrong scheme or
/// none, only the scheme, host and port are left, as any other part may be secret.
FERRULE_API std::string public_name(const std::string& source);

/// The message with `value` reduced to its public_name(), if `value` is an address that it quotes.
FERRULE_API std::string without_secrets(std::string message, const std::string& value);
/// Whether the source is a URL, such as rtsp://host/path, and not a path.
FERRULE_API bool is_address(const std::string& source);
/// Whether a sink's path means standard output, as "-" does.
FERRULE_API bool is_standard_output(const std::string& path);

/// As read_picture(), and through FFmpeg also BMP, WebP, TIFF (its first page) and other formats.
FERRULE_API Picture read_any_picture(const std::string& path);

/// Reads each in turn: a video file, a picture, a folder of pictures, an address such as
/// rtsp://..., or a camera such as /dev/video0. NAME= before one names it. One that fails is
/// reported and skipped.
FERRULE_API std::unique_ptr<Stage> source_stage(std::vector<std::string> sources,
                                                const SourceOptions& options = {});

FERRULE_API std::unique_ptr<Stage> preprocess_stage(const Engine& engine,
                                                    const Preprocessing& options);

struct InferenceOptions {
  /// Dynamic batching: the most frames in a run, if the model's batch size is dynamic.
  int batch = 4;
  /// The seconds for which a frame may wait for others to join it.
  double wait = 0.005;
  /// How many runs are concurrent. 0 is enough to fill the cores, given the engine's threads.
  int workers = 0;
};

FERRULE_API std::unique_ptr<Stage> inference_stage(const Engine& engine,
                                                   const InferenceOptions& options = {});
/// Adds its boxes to those that a frame has from other models.
FERRULE_API std::unique_ptr<Stage> decode_stage(const Engine& engine, const Decoding& options);

/// Writes a line of JSON for each frame; "-" is standard output.
FERRULE_API std::unique_ptr<Stage> jsonl_stage(const std::string& path);

/// Writes the frames with their boxes drawn, as the path's extension says: pictures (.jpg, .png),
/// video (.mp4, .mkv and others), or with none a folder with a file for each source. In the path,
/// {source} and {frame} stand for the source's name and the frame's number; they are added where
/// files would otherwise share a name.
FERRULE_API std::unique_ptr<Stage> annotate_stage(const std::string& path);

struct DetectOptions {
  Recipe recipe;
  SourceOptions sources;
  InferenceOptions inference;
  /// The paths for jsonl_stage() and annotate_stage(); empty to leave that stage out.
  std::string jsonl;
  std::string annotate;
};

/// Adds and connects all the stages of a detector. Frames with their boxes leave "decode".
FERRULE_API void add_detector(Pipeline& pipeline, const Engine& engine,
                              const std::vector<std::string>& sources,
                              const DetectOptions& options);
/// The same from a model or engine file, with the cores divided as `ferrule detect` does it.
/// `loading.threads` is the cores for the whole detector, which sets `options.sources.threads`.
FERRULE_API void add_detector(Pipeline& pipeline, const std::string& model,
                              const std::vector<std::string>& sources, DetectOptions options,
                              LoadOptions loading = {});

/// Sets an option by its name in pipeline files, such as "score" to "0.4" or "mean" to "1,2,3".
/// `encoding` is that of the file that "labels" names. Errors do not repeat the option's name.
FERRULE_API void set_option(Recipe& recipe, std::string_view name, const std::string& value,
                            const std::string& encoding = {});
/// Throws unless text in this encoding, such as "windows-1252", can be read.
FERRULE_API void check_encoding(const std::string& encoding);

struct PipelineFileOptions {
  /// The cores for the whole pipeline; 0 for all that the process may use.
  int threads = 0;
  /// That of the file, and of the labels of models that name none. Empty for UTF-8.
  std::string encoding;
  /// For loading the models. Notices of the running stages go to the Pipeline's function.
  Callbacks callbacks;
};

struct LoadedPipeline {
  /// The stages whose frames have all their boxes, for connect_to_caller(): each source or decode
  /// stage that no decode stage comes after.
  std::vector<std::string> result_stages;
  bool writes_standard_output = false;
};

/// Reads a pipeline file (YAML), loads its models, and adds and connects its stages under their
/// names in the file. Errors from here and from start() give the line of the mistake; discard the
/// pipeline after one. No sink may overwrite the file, its models, its labels or its sources.
FERRULE_API LoadedPipeline load_pipeline(Pipeline& pipeline, const std::string& path,
                                         const PipelineFileOptions& options = {});

}  // namespace ferrule::stream
