// A compute shader with its arguments, put together from WGSL.
//
// Sizes are uniforms, so one pipeline serves every shape. A kernel reaches its operands only
// through generated accessors, which hide their element types and how they are split between
// buffers.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/gpu/geometry.h"
#include "ferrule/tensor.h"

namespace ferrule::webgpu {

/// Where a step finds an operand among the parts of a gpu::DeviceLaunch.
struct Source {
  enum class Kind : uint8_t { Input, Table, Output, Scratch, Fault };

  Kind kind;
  size_t index = 0;
};

struct Operand {
  std::string name;
  Source source;
  /// The kernel touches no element beyond these.
  int64_t count;
  bool is_written = false;
  /// Whether the accessor takes four floats at a time, at multiples of 4.
  bool is_wide = false;
};

/// What is known of an operand only when the kernel is launched.
struct BoundOperand {
  DataType type;
  /// The buffers that hold it, each but the last of 2^`Kernel::Target::chunk_shift` bytes.
  size_t chunks;
  /// The number of its first element in those.
  uint32_t start;
};

class Kernel {
 public:
  /// The most that the specification's default limits allow.
  static constexpr int kMostThreads = 256;

  struct Target {
    int chunk_shift;
    bool has_f16;
  };

  struct Shader {
    std::string wgsl;
    /// As Driver::make_pipeline() takes it: the uniforms, and then each operand's chunks.
    std::string layout;
    std::vector<uint32_t> uniforms;
  };

  /// Defines `fn NAME(i: u32)`, which gives an f32 for any type of float, a vec4f if it is wide,
  /// and the low and high words of an int64 for any other type. `NAME_word(i)` gives raw words.
  /// `NAME_if(condition, i)` gives zero unless the condition holds. It has no branch, so threads do
  /// not diverge; SwiftShader also needs gigabytes to compile a shader with dozens of early
  /// returns.
  void read(std::string name, Source source, int64_t count, bool is_wide = false);
  /// Defines `fn store_NAME(i: u32, value)`, for the same values.
  void write(std::string name, Source source, int64_t count, bool is_wide = false);
  /// Defines `fn report(index: vec2u, size: u32)`, which records an index that is out of range.
  void report_faults(const void* node);

  /// Adds the uniform `p.NAME`, a u32. Negative numbers wrap, as does the arithmetic on them.
  void set(std::string_view name, int64_t value);
  /// Each adds a uniform, and returns the expression for it.
  std::string whole(int64_t value);
  std::string real(float value);
  /// Adds a u32 constant. Each of its values needs a pipeline of its own.
  void define(std::string_view name, int64_t value);
  void add(std::string_view wgsl) { body_ += wgsl; }

  /// Statements that turn `i`, the number of a position, into its indices `i0`, `i1` and so on.
  std::string unravel(const gpu::Axes& axes);
  /// The expression for where those indices lie in a view.
  std::string offset(const gpu::Axes& axes, const gpu::View& view);

  /// Calls `fn run(group: u32, thread: u32)` on this many workgroups. THREADS is their size.
  void for_groups(int64_t groups, int threads = kMostThreads);
  /// Runs the statements for each `i` below `count` that is a multiple of `step`.
  void for_each(int64_t count, int step, std::string_view statements);

  /// Notes a bound on the iterations of one thread, over all its loops, where the shapes decide
  /// them.
  void loops(int64_t iterations) { iterations_ = iterations; }
  int64_t iterations() const { return iterations_; }

  const std::vector<Operand>& operands() const { return operands_; }
  /// The grid, which has a second axis only where the first would pass the default limit.
  uint32_t grid(int axis) const { return grid_[axis]; }
  /// `bound` has an entry for each operand.
  Shader shader(std::span<const BoundOperand> bound, const Target& target) const;

 private:
  std::vector<Operand> operands_;
  std::string members_;
  std::vector<uint32_t> uniforms_;
  std::string body_;
  uint32_t grid_[2] = {};
  int64_t iterations_ = 0;
};

/// `text` with each `$0`, `$1` and so on replaced by that one of `parts`.
std::string fill(std::string_view text, std::initializer_list<std::string_view> parts);
/// `text`, once for each number below `count`, with that number in place of `mark`. Loops over
/// registers are unrolled in this way, because drivers keep an array that a loop indexes in memory.
std::string repeat(int64_t count, std::string_view text, char mark = '#');

/// The elements up to the last one that a view reaches.
int64_t reach(const gpu::Axes& axes, const gpu::View& view);
/// Whether every row of a view is made of aligned runs of four elements.
bool is_wide(const gpu::Axes& axes, const gpu::View& view);

}  // namespace ferrule::webgpu
