// The operators with which GroupQueryAttention updates its KV cache.
#include <algorithm>
#include <cstring>

#include "base/convert.h"
#include "base/tensors.h"
#include "ops/attention/cached.h"
#include "ops/math/types.h"
#include "ops/nn/checks.h"

namespace ferrule::ops {
namespace {

/// WriteCache(latest, starts, total, past, lengths, queries, valid) builds the new KV cache. Each
/// sequence gets the past up to its start, then the latest tokens, then zeros. If there are no
/// latest tokens, it gets the past up to its length. The result is as long as `total` or the past.
/// The past may be omitted, and may be 16-bit while the tokens are float32. If `valid` is given, it
/// counts the latest tokens of each sequence that are not padding, and only those are written.
class WriteCache final : public Operator {
 public:
  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    Dims shape = rule.shape(0, 4);
    unify(ir::product(rule.shape(1)), shape[0], "the size of seqlens_k and the batch size");
    if (rule.has(6)) {
      unify(ir::product(rule.shape(6)), shape[0], "the size of query_seqlens and the batch size");
    }
    shape[2] = scalar_element(rule, 2, "total_sequence_length");
    if (rule.has(3)) {
      if (rule.type(0) != DataType::Float32 || !is_floating(rule.type(3)) ||
          bit_width(rule.type(3)) != 16) {
        require(rule.type(3) == rule.type(0), "the past is {}, but the new keys or values are {}",
                rule.type(3), rule.type(0));
      }
      expect_shape(rule.shape(3), "the past", {shape[0], shape[1], {}, shape[3]});
      shape[2] = max(shape[2], rule.shape(3)[2]);
    }
    rule.set_shape(0, shape);
  }

  void run(Call& call) const override {
    const Tensor& latest = call.input(0);
    Tensor& cache = call.output(0);
    require_family(cache.type(), kNumbers);
    const Shape& shape = cache.shape();
    const int64_t rows = latest.shape()[2];
    const int64_t past = call.has(3) ? call.input(3).shape()[2] : 0;
    const int64_t size = shape[3];
    const size_t bytes = size * element_size(cache.type());
    const auto* starts = call.read<int64_t>(1);
    const auto* lengths = call.read<int64_t>(4);
    const int64_t queries = *call.read<int64_t>(5);
    const int64_t* valid = call.has(6) ? call.read<int64_t>(6) : nullptr;
    require(valid == nullptr || rows == queries,
            "there are {} new keys for {} queries, but query_seqlens needs one for each", rows,
            queries);
    auto* const to = static_cast<std::byte*>(cache.raw_data());
    for (int64_t head = 0; head < shape[0] * shape[1]; ++head) {
      const int64_t length = lengths[head / shape[1]];
      const int64_t count = valid == nullptr ? rows : valid[head / shape[1]];
      require(valid == nullptr || (count >= 0 && count <= std::min(rows, length)),
              "query_seqlens gives a sequence {} new tokens, but there are {} queries and "
              "seqlens_k leaves room for {}",
              count, rows, length);
      const int64_t start =
          checked_start(starts[head / shape[1]], length, rows, count, queries, past, shape[2]);
      const int64_t first = head * shape[2];
      if (start > 0) {
        const Tensor& from = call.input(3);
        convert(static_cast<const std::byte*>(from.raw_data()) +
                    head * past * size * element_size(from.type()),
                from.type(), to + first * bytes, cache.type(), start * size);
      }
      copy_elements(latest, head * rows * size, cache, (first + start) * size, count * size);
      std::memset(to + (first + start + count) * bytes, 0, (shape[2] - start - count) * bytes);
    }
  }
};

/// CountEvicted(starts, lengths, total, capacity, keys, queries) gives the number of positions that
/// each sequence has dropped from a sliding-window cache, before and after this step. A full cache
/// drops all that lies outside the window at once, so the count follows from the length alone.
class CountEvicted final : public Operator {
 public:
  explicit CountEvicted(const Node& node) : window_(node.attributes.integer("window")) {
    require(window_ > 0, "sliding_window_cache needs a positive local_window_size");
  }

  void infer(Inference& rule) const override {
    for (const size_t output : {0, 1}) rule.set_like(output, 1);
    expect_shape(rule.shape(0), "the starts", rule.shape(1));
  }

  void run(Call& call) const override {
    const auto scalar = [&](size_t input) { return element_as<int64_t>(call.input(input)); };
    const int64_t total = scalar(2);
    const int64_t capacity = scalar(3);
    require(capacity >= window_,
            "a sliding-window cache of {} rows cannot hold a local_window_size of {}", capacity,
            window_);
    require(scalar(4) == scalar(5),
            "there are {} new keys for {} queries, but sliding_window_cache needs one for each",
            scalar(4), scalar(5));
    const int64_t stride = capacity - window_ + 1;
    const auto* starts = call.read<int64_t>(0);
    const auto* lengths = call.read<int64_t>(1);
    for (const size_t output : {0, 1}) {
      if (!call.wants(output)) continue;
      auto* evicted = call.write<int64_t>(output);
      for (int64_t i = 0; i < call.input(1).size(); ++i) {
        require(lengths[i] <= std::min<int64_t>(total, INT32_MAX),
                "seqlens_k gives a sequence {} tokens, but total_sequence_length is {}", lengths[i],
                total);
        const int64_t length = output == 0 ? std::min(starts[i], lengths[i]) : lengths[i];
        evicted[i] = length <= capacity ? 0 : round_up(length - capacity, stride);
      }
    }
  }

 private:
  int64_t window_;
};

/// SlideCache(cache, firsts, ends, capacity) moves rows [first, end) of each sequence to the front
/// of a cache of `capacity` rows, and clears the rest.
class SlideCache final : public Operator {
 public:
  void infer(Inference& rule) const override {
    rule.set_type(0, require_family(rule.type(0), kNumbers));
    Dims shape = rule.shape(0, 4);
    for (const size_t input : {1, 2}) {
      unify(ir::product(rule.shape(input)), shape[0], "the size of seqlens_k and the batch size");
    }
    shape[2] = scalar_element(rule, 3, "the capacity");
    rule.set_shape(0, shape);
  }

  void run(Call& call) const override {
    const Tensor& from = call.input(0);
    Tensor& to = call.output(0);
    const Shape& shape = from.shape();
    const int64_t capacity = to.shape()[2];
    const size_t bytes = shape[3] * element_size(to.type());
    const auto* firsts = call.read<int64_t>(1);
    const auto* ends = call.read<int64_t>(2);
    for (int64_t head = 0; head < shape[0] * shape[1]; ++head) {
      const int64_t first = firsts[head / shape[1]];
      const int64_t end = ends[head / shape[1]];
      require(first >= 0 && first <= end && end <= shape[2] && end - first <= capacity,
              "rows {} to {} of {} do not fit a cache of {}", first, end, shape[2], capacity);
      const int64_t kept = end - first;
      copy_elements(from, (head * shape[2] + first) * shape[3], to, head * capacity * shape[3],
                    kept * shape[3]);
      std::memset(static_cast<std::byte*>(to.raw_data()) + (head * capacity + kept) * bytes, 0,
                  (capacity - kept) * bytes);
    }
  }
};

const Registration kCacheOperators{
    {"WriteCache", make<WriteCache>, kNoTraits, kFusedDomain},
    {"CountEvicted", make<CountEvicted>, kNoTraits, kFusedDomain},
    {"SlideCache", make<SlideCache>, kNoTraits, kFusedDomain},
};

}  // namespace

int64_t checked_start(int64_t start, int64_t length, int64_t rows, int64_t count, int64_t queries,
                      int64_t past, int64_t present) {
  require(rows == 0 || rows == queries,
          "there are {} new keys for {} queries: give one for each, or none to attend over the "
          "past alone",
          rows, queries);
  require(start >= 0 && length >= 0,
          "seqlens_k gives a sequence {} tokens, which is too few for {} queries", length, queries);
  if (rows == 0) start = length;
  require(start <= past && start + count <= present,
          "seqlens_k puts {} new tokens at position {}, but the past has {} and "
          "total_sequence_length leaves room for {}",
          count, start, past, present);
  require(length <= start + count, "seqlens_k gives a first prompt of {} tokens a length of {}",
          count, length);
  return start;
}

}  // namespace ferrule::ops
