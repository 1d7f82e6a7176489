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
  /// Whether it goes on regardless. Its oldest waiting frame is then dropped when a queue is full.
  bool is_live = false;
  /// Frames a second; 0 for a picture.
  double frame_rate = 0;
  /// Whether a live source can wait for a while, as HLS can. Queues then drop none of its frames;
  /// the source does that itself, once it has fallen behind.
  bool is_buffered = false;
  /// The width of an upright pixel over its height, as it is to be shown.
  double pixel_aspect = 1;
};

/// A picture, and what the stages so far have made of it. Copies share the pixels and the tensors,
/// whose memory goes back to a pool after the last; so replace those rather than write to them.
struct Frame {
  std::shared_ptr<const Source> source;
  /// Both count from the source's first frame. The timestamp is in seconds.
  int64_t number = 0;
  double timestamp = 0;
  Picture picture;

  /// Preprocessing sets these, and inference lets go of the tensor.
  Tensor input;
  Placement placement;
  /// In the model's order, each as for a batch of one, and in the host's memory.
  std::vector<Tensor> outputs;
  std::vector<Detection> detections;
};

/// A stage's ends of its queues, for one call of process().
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
  /// Waits, but no longer than until is_stopping().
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

/// What one of these functions throws stops the pipeline, and comes out of start() or wait().
class FERRULE_API Stage {
 public:
  virtual ~Stage() = default;

  /// The names of its ports. A stage with no inputs is a source.
  virtual std::vector<std::string> inputs() const { return {"in"}; }
  virtual std::vector<std::string> outputs() const { return {"out"}; }
  /// How many threads call process() at once. What they send keeps the order of what they received.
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
  /// The frames that such a call received.
  double mean_batch = 0;
  /// The frames that wait for the stage, counted whenever one joins them.
  double mean_queue_depth = 0;
  int64_t max_queue_depth = 0;
  /// A live source's frames for which there was no room.
  int64_t drops = 0;
};

struct Statistics {
  double seconds = 0;
  /// Those that have come to the end of the pipeline.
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
  /// enter a port, but they may form no circle.
  void connect(std::string_view from, std::string_view to, size_t capacity = kUsualCapacity);
  /// Leads a port to receive(). Live frames are dropped here too, so that the caller's are fresh.
  void connect_to_caller(std::string_view from, size_t capacity = kUsualCapacity);

  /// Returns once every stage's init() has. Throws if two sources were given one name, or if a
  /// built-in sink would write over a source, or over a model, video or picture of another kind.
  void start();
  /// Ends the sources. The frames that are on their way still go through.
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
  std::unique_ptr<Scheduler> scheduler_;
};

/// A stage that calls a function on each frame, and sends the frame on.
FERRULE_API std::unique_ptr<Stage> function_stage(std::function<void(Frame&)> function);

struct SourceOptions {
  /// How many times to read the files; 0 for without end.
  int64_t loop = 1;
  /// For how many seconds to try again when a camera is lost. If empty: without end, or for ten
  /// seconds if it has never given a frame.
  std::optional<double> reconnect;
  /// For decoding video.
  int threads = 1;
};

/// A source as messages show it. A path stays as it is. Of an address, even with a wrong scheme or
/// none, only the scheme, host and port are left, as any other part may be secret.
FERRULE_API std::string public_name(const std::string& source);

/// As read_picture(), and through FFmpeg also BMP, WebP, TIFF (its first page) and other formats.
FERRULE_API Picture read_any_picture(const std::string& path);

/// Reads each in turn: a video file, a picture, a folder of pictures, an address such as
/// rtsp://..., or a camera such as /dev/video0. NAME= before one names it. One that fails is
/// reported and passed over.
FERRULE_API std::unique_ptr<Stage> source_stage(std::vector<std::string> sources,
                                                const SourceOptions& options = {});

FERRULE_API std::unique_ptr<Stage> preprocess_stage(const Engine& engine,
                                                    const Preprocessing& options);

struct InferenceOptions {
  /// The most frames in a run, where the model's batch is free.
  int batch = 4;
  /// The seconds for which a frame may wait for others to join it.
  double wait = 0.005;
  /// How many runs go on at once. 0 is enough to fill the cores, given the engine's threads.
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
/// files would else share a name.
FERRULE_API std::unique_ptr<Stage> annotate_stage(const std::string& path);

struct DetectOptions {
  Recipe recipe;
  SourceOptions sources;
  InferenceOptions inference;
  /// Paths for the stages of these names; empty for none.
  std::string jsonl;
  std::string annotate;
};

/// Adds and connects all the stages of a detector. Frames with their boxes leave "decode".
FERRULE_API void add_detector(Pipeline& pipeline, const Engine& engine,
                              const std::vector<std::string>& sources,
                              const DetectOptions& options);

}  // namespace ferrule::stream
