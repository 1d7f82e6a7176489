// The inputs of a context that each run replaces by one of its outputs.
#pragma once

#include <span>
#include <vector>

#include "engine/signature.h"

namespace ferrule::engine {

/// Inputs are numbered as by find_input(), and `inputs` has the value of each.
class States {
 public:
  struct Link {
    size_t input;
    size_t output;
    /// As sliding_window_of() gives it. Such a cache starts that long, and does not grow.
    int64_t window;
  };

  explicit States(const Signature& signature) : signature_(signature) {}

  void add(Link link);
  void clear() { links_.clear(); }
  std::span<const Link> links() const { return links_; }
  bool keeps_input(size_t input) const;
  bool keeps_output(size_t output) const;

  /// Gives each state that has no value an empty cache, or zeros. `inputs` leaves out those that
  /// have a default, which start from that.
  void start(std::span<Value> inputs) const;
  /// Changes nothing if it throws.
  void truncate(std::span<Value> inputs, int64_t length) const;

 private:
  int64_t batch_size(const ValueInfo& state, std::span<const Value> inputs) const;

  const Signature& signature_;
  std::vector<Link> links_;
};

}  // namespace ferrule::engine
