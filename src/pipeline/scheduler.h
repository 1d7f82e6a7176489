// The implementation of Pipeline: the graph of stages, and the threads that run them.
#pragma once

#include <atomic>
#include <exception>
#include <list>
#include <map>
#include <thread>

#include "base/function_ref.h"
#include "pipeline/frame_queue.h"
#include "pipeline/sources/listing.h"

namespace ferrule::stream {

/// A stage with its queues.
struct Node {
  struct Link {
    FrameQueue* queue;
    size_t lane;
    /// Null for the caller.
    const Node* receiver;
  };

  /// Frames that were sent before their turn, each with its port.
  using Held = std::vector<std::pair<size_t, Frame>>;

  Node(std::string name, std::unique_ptr<Stage> stage);

  /// Whether the stage has receivers, and all of them have stopped taking frames.
  bool is_unheard() const;
  StageStatistics statistics() const;

  const std::string name;
  const std::unique_ptr<Stage> stage;
  const std::vector<std::string> input_names;
  const std::vector<std::string> output_names;
  std::vector<FrameQueue> inputs;
  std::vector<std::vector<Link>> outputs;

  /// Each call of process() that receives frames draws a ticket, and results are sent in ticket
  /// order. This is held while a worker receives, so that tickets follow the order of the frames.
  std::mutex intake;
  int64_t next_ticket = 0;
  /// Set before the workers start.
  int workers = 1;

  /// Guards the rest.
  mutable std::mutex mutex;
  /// The ticket whose holder may send.
  int64_t turn = 0;
  std::condition_variable turn_changed;
  /// The results of calls that finished before their turn, by ticket. This reorder buffer keeps a
  /// slow worker from leaving the others idle.
  std::map<int64_t, Held> early;
  int64_t calls = 0;
  int64_t frames = 0;
  int64_t drops = 0;
  double busy_seconds = 0;
  double longest_call = 0;
};

/// Runs each stage on threads of its own, and ends them all when one fails.
class Scheduler {
 public:
  using Notice = std::function<void(const std::string&)>;

  explicit Scheduler(Notice notice) : notice_(std::move(notice)) {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  static Scheduler& of(Pipeline& pipeline) { return *pipeline.scheduler_; }
  /// Adds a function that sees the error of a failed start(), and may throw a better one instead.
  void on_start_error(std::function<void(const Error&)> handler) {
    start_error_handlers_.push_back(std::move(handler));
  }

  void add(const std::string& name, std::unique_ptr<Stage> stage);
  /// Without `to`, the frames go to the caller.
  void connect(std::string_view from, std::optional<std::string_view> to, size_t capacity);
  void start();
  void stop();
  bool wait(Clock::time_point deadline);
  std::optional<Frame> receive(Clock::time_point deadline);
  bool is_done() const;
  Statistics statistics() const;

  // For the stages.
  bool is_stopping() const { return is_stopping_; }
  bool has_failed() const { return has_failed_; }
  Roster& roster() { return *roster_; }
  void sleep_until(Clock::time_point deadline);
  void notice(const std::string& text, bool is_failure);
  /// Ends the pipeline with the exception being handled, unless another error came first.
  void fail_in(const Node& node) noexcept;

 private:
  std::pair<Node*, size_t> find_port(std::string_view text, bool is_input);
  void plan_sinks();
  void run(Node& node) noexcept;

  std::list<Node> nodes_;
  std::vector<std::function<void(const Error&)>> start_error_handlers_;
  std::optional<Roster> roster_;
  FrameQueue for_caller_;
  std::vector<std::thread> threads_;
  std::atomic<bool> has_started_ = false;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> has_failed_ = false;

  std::mutex notice_mutex_;
  Notice notice_;

  /// Guards the rest.
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  size_t initialising_ = 0;
  size_t running_ = 0;
  bool has_begun_with_error_ = false;
  std::exception_ptr error_;
  std::vector<std::string> failures_;
  Clock::time_point started_;
  double seconds_ = 0;
};

/// One thread's calls of a stage's process().
class Worker {
 public:
  Worker(Scheduler& scheduler, Node& node, int number)
      : scheduler_(scheduler), node_(node), number_(number) {}

  void run() noexcept;

  // For the built-in stages.
  static Worker& of(Ports& ports) { return ports.worker_; }
  Scheduler& scheduler() const { return scheduler_; }
  /// Sends the frame to "out" if every queue there has room, and otherwise counts a drop.
  void send_or_drop(Frame frame);

 private:
  friend class Ports;

  bool process();
  void send(size_t port, Frame frame);
  void push(size_t port, Frame frame);
  void push_held();
  /// Waits until it is this call's turn to send, or `may_go_on()`. Returns whether it is its turn.
  bool take_turn(std::unique_lock<std::mutex>& lock, FunctionRef<bool()> may_go_on);
  void end_turn();

  Scheduler& scheduler_;
  Node& node_;
  int number_;
  Ports ports_{*this};
  /// The state of the current call of process().
  std::optional<int64_t> ticket_;
  Node::Held held_;
  int64_t received_ = 0;
  int64_t sent_ = 0;
  double waited_seconds_ = 0;
};

}  // namespace ferrule::stream
