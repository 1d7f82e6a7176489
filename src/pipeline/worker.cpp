// A stage's worker threads, and the Ports through which they receive and send frames.
#include <algorithm>

#include "base/check.h"
#include "base/names.h"
#include "pipeline/scheduler.h"

namespace ferrule::stream {
namespace {

size_t port_number(const std::vector<std::string>& ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name);
  if (found != ports.end()) return found - ports.begin();
  return choose_name("port", name, std::vector<std::string_view>(ports.begin(), ports.end()));
}

}  // namespace

void Worker::run() noexcept {
  try {
    const auto must_end = [&] {
      return node_.inputs.empty() ? scheduler_.is_stopping() : scheduler_.has_failed();
    };
    while (!must_end() && !node_.is_unheard() && process()) {
    }
  } catch (...) {
    scheduler_.fail_in(node_);
  }
}

bool Worker::process() {
  received_ = sent_ = 0;
  waited_seconds_ = 0;
  const Clock::time_point start = Clock::now();
  const bool goes_on = node_.stage->process(ports_);
  const double busy = seconds_since(start) - waited_seconds_;

  if (ticket_) end_turn();
  ticket_.reset();
  const std::scoped_lock lock(node_.mutex);
  if (const int64_t frames = node_.inputs.empty() ? sent_ : received_; frames > 0) {
    ++node_.calls;
    node_.frames += frames;
    node_.busy_seconds += busy;
    node_.longest_call = std::max(node_.longest_call, busy);
  }
  return goes_on;
}

bool Worker::take_turn(std::unique_lock<std::mutex>& lock, FunctionRef<bool()> may_go_on) {
  node_.turn_changed.wait(
      lock, [&] { return node_.turn == ticket_ || may_go_on() || scheduler_.has_failed(); });
  return node_.turn == ticket_;
}

void Worker::end_turn() {
  std::unique_lock lock(node_.mutex);
  if (!take_turn(lock, [&] { return std::ssize(node_.early) < node_.workers; })) {
    node_.early.emplace(*ticket_, std::exchange(held_, {}));
    return;
  }
  while (true) {
    lock.unlock();
    push_held();
    lock.lock();
    auto next = node_.early.extract(++node_.turn);
    node_.turn_changed.notify_all();
    if (!next) return;
    held_ = std::move(next.mapped());
  }
}

void Worker::send(size_t port, Frame frame) {
  constexpr size_t kMostHeld = 64;
  held_.emplace_back(port, std::move(frame));
  if (ticket_) {
    std::unique_lock lock(node_.mutex);
    if (!take_turn(lock, [&] { return held_.size() < kMostHeld; })) return;
  }
  push_held();
}

void Worker::push_held() {
  for (auto& [port, frame] : held_) push(port, std::move(frame));
  held_.clear();
}

void Worker::push(size_t port, Frame frame) {
  const bool is_droppable = may_be_dropped(frame);
  const auto push_to = [&](const Node::Link& link, Frame own) {
    // Drop at the last queue too, so that a slow caller gets fresh frames and not stale ones.
    const bool may_drop = is_droppable && (node_.inputs.empty() || link.receiver == nullptr);
    if (link.queue->push(link.lane, std::move(own), may_drop)) return;
    const std::scoped_lock lock(node_.mutex);
    ++node_.drops;
  };
  const std::vector<Node::Link>& links = node_.outputs[port];
  for (size_t i = 0; i + 1 < links.size(); ++i) push_to(links[i], frame);
  if (!links.empty()) push_to(links.back(), std::move(frame));
}

void Worker::send_or_drop(Frame frame) {
  const auto is_full = [](const Node::Link& link) { return link.queue->is_full(link.lane); };
  if (std::ranges::none_of(node_.outputs[port_number(node_.output_names, "out")], is_full)) {
    return ports_.send(std::move(frame));
  }
  // The frame counts among the source's frames, as do those that a queue drops.
  ++sent_;
  const std::scoped_lock lock(node_.mutex);
  ++node_.drops;
}

Roster& roster_of(Ports& ports) { return Worker::of(ports).scheduler().roster(); }

std::optional<Frame> Ports::receive(std::string_view port) {
  std::vector<Frame> frames = receive_batch(1, 0, port);
  return frames.empty() ? std::nullopt : std::optional(std::move(frames[0]));
}

std::vector<Frame> Ports::receive_batch(size_t most, double seconds, std::string_view port) {
  Node& node = worker_.node_;
  FrameQueue& queue = node.inputs[port_number(node.input_names, port)];
  const Clock::time_point start = Clock::now();
  std::vector<Frame> frames;
  const std::scoped_lock lock(node.intake);
  for (Clock::time_point deadline = after({}); frames.size() < most;) {
    std::optional<Frame> frame = queue.pop(deadline);
    if (!frame) break;
    if (frames.empty()) deadline = after(seconds);
    frames.push_back(std::move(*frame));
  }
  if (!frames.empty() && !worker_.ticket_) worker_.ticket_ = node.next_ticket++;
  worker_.received_ += std::ssize(frames);
  worker_.waited_seconds_ += seconds_since(start);
  return frames;
}

void Ports::send(Frame frame, std::string_view port) {
  const size_t number = port_number(worker_.node_.output_names, port);
  require(frame.source != nullptr, "a frame was sent without a source. Set Frame::source");
  const Clock::time_point start = Clock::now();
  worker_.send(number, std::move(frame));
  ++worker_.sent_;
  worker_.waited_seconds_ += seconds_since(start);
}

bool Ports::is_stopping() const { return worker_.scheduler_.is_stopping(); }

void Ports::sleep(double seconds) {
  const Clock::time_point start = Clock::now();
  worker_.scheduler_.sleep_until(after(seconds));
  worker_.waited_seconds_ += seconds_since(start);
}

void Ports::notice(const std::string& text) { worker_.scheduler_.notice(text, false); }
void Ports::report_failure(const std::string& text) { worker_.scheduler_.notice(text, true); }
int Ports::worker() const { return worker_.number_; }

}  // namespace ferrule::stream
