#include "pipeline/scheduler.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/check.h"
#include "base/names.h"
#include "base/notices.h"

namespace ferrule::stream {
namespace {

bool leads_to(const Node* from, const Node* to, std::set<const Node*>& seen) {
  if (from == to) return true;
  if (from == nullptr || !seen.insert(from).second) return false;
  return std::ranges::any_of(from->outputs, [&](const std::vector<Node::Link>& links) {
    return std::ranges::any_of(links,
                               [&](const auto& link) { return leads_to(link.receiver, to, seen); });
  });
}

bool leads_to(const Node* from, const Node* to) {
  std::set<const Node*> seen;
  return leads_to(from, to, seen);
}

/// The exception being handled, as an Error that names the stage.
std::exception_ptr error_in(const std::string& stage) noexcept {
  try {
    try {
      throw;
    } catch (const Error& error) {
      fail(error.kind(), "stage \"{}\": {}", stage, error.what());
    } catch (const std::bad_alloc&) {
      fail(ErrorKind::Limit, "stage \"{}\": out of memory", stage);
    } catch (const std::exception& error) {
      fail("stage \"{}\": {}", stage, error.what());
    }
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

Node::Node(std::string name, std::unique_ptr<Stage> stage)
    : name(std::move(name)),
      stage(std::move(stage)),
      input_names(this->stage->inputs()),
      output_names(this->stage->outputs()),
      inputs(input_names.size()),
      outputs(output_names.size()) {}

bool Node::is_unheard() const {
  bool leads_anywhere = false;
  for (const std::vector<Link>& links : outputs) {
    for (const Link& link : links) {
      if (!link.queue->is_abandoned()) return false;
      leads_anywhere = true;
    }
  }
  return leads_anywhere;
}

StageStatistics Node::statistics() const {
  FrameQueue::Depth all;
  for (const FrameQueue& queue : inputs) {
    const FrameQueue::Depth depth = queue.depth();
    all = {all.total + depth.total, all.samples + depth.samples, std::max(all.most, depth.most)};
  }
  const auto mean = [](double total, int64_t count) { return count == 0 ? 0 : total / count; };
  const std::scoped_lock lock(mutex);
  return {.name = name,
          .frames = frames,
          .mean_latency = mean(busy_seconds, calls),
          .max_latency = longest_call,
          .mean_batch = mean(frames, calls),
          .mean_queue_depth = mean(all.total, all.samples),
          .max_queue_depth = all.most,
          .drops = drops};
}

Scheduler::~Scheduler() {
  stop();
  for_caller_.abandon();
  for (std::thread& thread : threads_) thread.join();
}

void Scheduler::add(const std::string& name, std::unique_ptr<Stage> stage) {
  require(!has_started_, "stage \"{}\" cannot be added, as the pipeline has started", name);
  require(stage != nullptr, "stage \"{}\" is null", name);
  require(!name.empty() && name.find('.') == std::string::npos,
          "a stage cannot be called \"{}\": it needs a name, with no dot", name);
  require(std::ranges::find(nodes_, name, &Node::name) == nodes_.end(),
          "two stages are called \"{}\"", name);
  nodes_.emplace_back(name, std::move(stage));
}

std::pair<Node*, size_t> Scheduler::find_port(std::string_view text, bool is_input) {
  const size_t dot = text.find('.');
  std::vector<std::string_view> names;
  for (const Node& node : nodes_) names.emplace_back(node.name);
  Node& node = *std::next(nodes_.begin(), choose_name("stage", text.substr(0, dot), names));
  const std::vector<std::string>& ports = is_input ? node.input_names : node.output_names;
  const char* kind = is_input ? "input" : "output";
  require(!ports.empty(), "stage \"{}\" has no {}", node.name, kind);
  if (dot == std::string_view::npos) return {&node, 0};
  names.assign(ports.begin(), ports.end());
  return {&node, choose_name(fmt::format("{} port", kind), text.substr(dot + 1), names)};
}

void Scheduler::connect(std::string_view from, std::optional<std::string_view> to,
                        size_t capacity) {
  require(!has_started_, "\"{}\" cannot be connected, as the pipeline has started", from);
  require(capacity > 0, "the queue from \"{}\" must hold at least one frame", from);
  const auto [sender, output] = find_port(from, false);
  const auto [receiver, input] = to ? find_port(*to, true) : std::pair<Node*, size_t>();
  require(!leads_to(receiver, sender), R"(leading "{}" to "{}" would close a circle)", from,
          to.value_or(""));
  FrameQueue& queue = to ? receiver->inputs[input] : for_caller_;
  std::vector<Node::Link>& links = sender->outputs[output];
  require(std::ranges::find(links, &queue, &Node::Link::queue) == links.end(),
          "\"{}\" is connected to the same place twice", from);
  links.push_back({&queue, queue.add_lane(capacity), receiver});
}

void Scheduler::plan_sinks() {
  std::vector<std::pair<const Node*, std::vector<Listed*>>> lists;
  std::vector<Listed*> all;
  for (const Node& node : nodes_) {
    auto* source = dynamic_cast<ListingSource*>(node.stage.get());
    if (source == nullptr) continue;
    lists.emplace_back(&node, source->list());
    std::ranges::copy(lists.back().second, std::back_inserter(all));
  }
  roster_.emplace();
  roster_->enter(all);
  for (const Node& node : nodes_) {
    auto* sink = dynamic_cast<PlanningSink*>(node.stage.get());
    if (sink == nullptr) continue;
    std::vector<Listed> own;
    for (const auto& [source, list] : lists) {
      if (!leads_to(source, &node)) continue;
      for (const Listed* listed : list) own.push_back(*listed);
    }
    try {
      sink->plan(own, roster_->files());
    } catch (...) {
      std::rethrow_exception(error_in(node.name));
    }
  }
}

void Scheduler::start() try {
  require(!has_started_, "the pipeline has started already; make another to run again");
  for (const Node& node : nodes_) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      require(node.inputs[i].has_lanes(), "nothing leads to \"{}.{}\". Connect a stage to it",
              node.name, node.input_names[i]);
    }
  }
  plan_sinks();
  std::unique_lock lock(mutex_);
  has_started_ = true;
  started_ = Clock::now();
  for (Node& node : nodes_) {
    try {
      threads_.emplace_back([this, &node] { run(node); });
    } catch (...) {
      lock.unlock();
      fail_in(node);
      lock.lock();
      break;
    }
    ++initialising_;
    ++running_;
  }
  changed_.wait(lock, [&] { return initialising_ == 0; });
  const bool could_not_start = has_begun_with_error_ || threads_.size() < nodes_.size();
  lock.unlock();
  if (could_not_start) wait(after({}));
} catch (const Error& error) {
  for (const auto& handler : start_error_handlers_) handler(error);
  throw;
}

void Scheduler::run(Node& node) noexcept {
  const auto attempt = [&](const auto& action) {
    try {
      action();
      return true;
    } catch (...) {
      fail_in(node);
      return false;
    }
  };
  const bool is_ready = attempt([&] { node.stage->init(); });
  {
    // start() holds the lock until it has counted every thread.
    std::unique_lock lock(mutex_);
    has_begun_with_error_ |= !is_ready;
    if (--initialising_ == 0) started_ = Clock::now();
    changed_.notify_all();
    changed_.wait(lock, [&] { return initialising_ == 0; });
  }
  Worker first(*this, node, 0);
  if (is_ready) {
    std::vector<std::jthread> others;
    attempt([&] {
      node.workers = node.stage->workers();
      for (int number = 1; number < node.workers; ++number) {
        others.emplace_back([this, &node, number] { Worker(*this, node, number).run(); });
      }
    });
    first.run();
  }
  for (FrameQueue& queue : node.inputs) queue.abandon();
  for (const std::vector<Node::Link>& links : node.outputs) {
    for (const Node::Link& link : links) link.queue->close_lane();
  }
  if (is_ready) attempt([&] { node.stage->shut_down(); });
  const std::scoped_lock lock(mutex_);
  --running_;
  seconds_ = seconds_since(started_);
  changed_.notify_all();
}

void Scheduler::fail_in(const Node& node) noexcept {
  {
    const std::scoped_lock lock(mutex_);
    if (!error_) error_ = error_in(node.name);
  }
  has_failed_ = true;
  stop();
  for_caller_.abandon();
  for (Node& other : nodes_) {
    for (FrameQueue& queue : other.inputs) queue.abandon();
    const std::scoped_lock lock(other.mutex);
    other.turn_changed.notify_all();
  }
}

void Scheduler::stop() {
  const std::scoped_lock lock(mutex_);
  is_stopping_ = true;
  changed_.notify_all();
}

bool Scheduler::wait(Clock::time_point deadline) {
  require(has_started_, "the pipeline has not been started");
  std::unique_lock lock(mutex_);
  if (!changed_.wait_until(lock, deadline, [&] { return running_ == 0; })) return false;
  if (error_) std::rethrow_exception(error_);
  return true;
}

std::optional<Frame> Scheduler::receive(Clock::time_point deadline) {
  require(has_started_, "the pipeline has not been started");
  require(for_caller_.has_lanes(), "nothing leads to the caller: use connect_to_caller()");
  std::optional<Frame> frame = for_caller_.pop(deadline);
  if (!frame && for_caller_.is_over()) wait(deadline);
  return frame;
}

bool Scheduler::is_done() const {
  const std::scoped_lock lock(mutex_);
  return has_started_ && running_ == 0 && for_caller_.is_over();
}

void Scheduler::sleep_until(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [&] { return is_stopping(); });
}

void Scheduler::notice(const std::string& text, bool is_failure) {
  if (is_failure) {
    const std::scoped_lock lock(mutex_);
    failures_.push_back(text);
  }
  const std::scoped_lock lock(notice_mutex_);
  ferrule::notify({.notice = notice_}, text);
}

Statistics Scheduler::statistics() const {
  Statistics all;
  std::multimap<int64_t, const Node*, std::greater<>> ends;
  for (const Node& node : nodes_) {
    all.stages.push_back(node.statistics());
    const bool is_last = std::ranges::all_of(node.outputs, [](const auto& links) {
      return std::ranges::none_of(links, &Node::Link::receiver);
    });
    if (is_last) ends.emplace(all.stages.back().frames, &node);
  }
  // Where several final stages share a source, count only the one with the most frames.
  std::set<const Node*> counted;
  for (const auto& [frames, end] : ends) {
    bool is_new = true;
    for (const Node& node : nodes_) {
      if (node.inputs.empty() && leads_to(&node, end)) is_new &= counted.insert(&node).second;
    }
    if (is_new) all.frames += frames;
  }
  const std::scoped_lock lock(mutex_);
  all.seconds = running_ > 0 ? seconds_since(started_) : seconds_;
  all.failures = failures_;
  return all;
}

Pipeline::Pipeline(Scheduler::Notice notice)
    : scheduler_(std::make_unique<Scheduler>(std::move(notice))) {}
Pipeline::~Pipeline() = default;

void Pipeline::add(const std::string& name, std::unique_ptr<Stage> stage) {
  scheduler_->add(name, std::move(stage));
}

void Pipeline::connect(std::string_view from, std::string_view to, size_t capacity) {
  scheduler_->connect(from, to, capacity);
}

void Pipeline::connect_to_caller(std::string_view from, size_t capacity) {
  scheduler_->connect(from, std::nullopt, capacity);
}

void Pipeline::start() { scheduler_->start(); }
void Pipeline::stop() { scheduler_->stop(); }
bool Pipeline::wait(std::optional<double> seconds) { return scheduler_->wait(after(seconds)); }

std::optional<Frame> Pipeline::receive(std::optional<double> seconds) {
  return scheduler_->receive(after(seconds));
}

bool Pipeline::is_done() const { return scheduler_->is_done(); }
Statistics Pipeline::statistics() const { return scheduler_->statistics(); }

}  // namespace ferrule::stream
