#include "backends/webgpu/stream.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "backends/gpu/placement.h"
#include "backends/gpu/shapes.h"
#include "backends/webgpu/stream_kernels.h"

namespace ferrule::webgpu {
namespace {

constexpr size_t kWord = 4;

template <class T>
void append_bytes(std::string& key, std::span<const T> numbers) {
  key.append(reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes());
}

}  // namespace

Stream::Stream(Device& device)
    : device_(device), driver_(device.driver()), readback_buffers_([this](size_t bytes) {
        return driver_.make_buffer(static_cast<uint32_t>(bytes), Usage::Readback);
      }) {}

void Stream::end() noexcept {
  try {
    submit();
  } catch (const std::exception&) {
    // What fails here is the device itself, which the next call reports. Nothing may be read later
    // into memory that the caller has freed.
    readbacks_.clear();
  }
}

void Stream::submit() {
  if (batch_.commands.empty()) return;
  const Batch batch = std::exchange(batch_, {});
  const std::vector<Object> buffers = std::exchange(buffers_, {});
  has_replay_ = false;
  may_have_fault_ |= batch.may_fault;
  driver_.submit(batch.commands);
}

void Stream::wait() {
  if (may_have_fault_ || batch_.may_fault) download(&fault_, {fault_buffer_.get()}, sizeof fault_);
  const std::vector<Readback> readbacks = std::exchange(readbacks_, {});
  const std::vector<Object> in_use = std::exchange(readbacks_in_use_, {});
  submit();
  may_have_fault_ = false;
  driver_.finish(readbacks);
}

Storage::Chunk Stream::piece(gpu::Address at, size_t bytes) const {
  const Storage::Chunk& chunk = Storage::of(at.buffer).chunks.at(at.offset / device_.chunk_bytes());
  const auto within = static_cast<uint32_t>(at.offset % device_.chunk_bytes());
  const auto size = static_cast<int64_t>(std::min<size_t>(bytes, chunk.range.bytes - within));
  return {chunk.buffer,
          {chunk.range.buffer, chunk.range.offset + within,
           static_cast<uint32_t>(round_up(size, kWord))}};
}

BufferRange Stream::use(gpu::Address at, size_t bytes) {
  Storage::Chunk chunk = piece(at, bytes);
  buffers_.push_back(std::move(chunk.buffer));
  return chunk.range;
}

void Stream::upload(gpu::Address to, const void* from, size_t bytes) {
  if (to.offset % kWord != 0) {
    const std::shared_ptr<gpu::Buffer> aligned = device_.allocate(bytes);
    upload({aligned.get()}, from, bytes);
    return copy(to, {aligned.get()}, bytes);
  }
  for (size_t done = 0; done < bytes;) {
    auto [buffer, range] = piece(to + done, bytes - done);
    // A write would overtake the commands that have not been submitted.
    if (has_replay_ || std::ranges::count(buffers_, buffer) > 0) submit();
    const std::byte* source = static_cast<const std::byte*>(from) + done;
    const size_t size = std::min<size_t>(range.bytes, bytes - done);
    range.bytes = static_cast<uint32_t>(size / kWord * kWord);
    if (range.bytes > 0) driver_.write(range, source);
    if (range.bytes < size) {
      uint32_t last = 0;
      std::memcpy(&last, source + range.bytes, size - range.bytes);
      driver_.write({range.buffer, range.offset + range.bytes, kWord}, &last);
    }
    done += size;
  }
}

void Stream::download(void* to, gpu::Address from, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const BufferRange range = use(from + done, bytes - done);
    void* staging = readbacks_in_use_.emplace_back(readback_buffers_.take(range.bytes)).get();
    batch_.commands.push_back({.from = range, .to = {staging, 0, range.bytes}});
    const auto size = static_cast<uint32_t>(std::min<size_t>(range.bytes, bytes - done));
    readbacks_.push_back({staging, static_cast<std::byte*>(to) + done, size});
    done += size;
  }
}

void Stream::copy(gpu::Address to, gpu::Address from, size_t bytes) {
  if ((to.offset | from.offset) % kWord != 0) {
    return rearrange(gpu::dense_copy(static_cast<int64_t>(bytes)), {from, DataType::UInt8},
                     {to, DataType::UInt8});
  }
  for (size_t done = 0; done < bytes;) {
    const BufferRange target = use(to + done, piece(from + done, bytes - done).range.bytes);
    batch_.commands.push_back({.from = use(from + done, target.bytes), .to = target});
    done += target.bytes;
  }
}

void Stream::rearrange(const gpu::Copy& copy, const gpu::Ref& from, const gpu::Ref& to) {
  const gpu::Ref refs[] = {from, to};
  dispatch(copy_kernel(copy, gpu::is_device_float(from.type)), refs);
}

void Stream::sample_picture(const gpu::PictureSampling& task) {
  std::vector<gpu::Ref> refs;
  const Kernel kernel = picture_kernel(task, refs);
  dispatch(kernel, refs);
}

void Stream::dispatch(const Kernel& kernel, std::span<const gpu::Ref> refs) {
  std::vector<BoundOperand> bound;
  std::vector<BufferRange> ranges;
  std::string key;
  for (size_t i = 0; i < refs.size(); ++i) {
    const Operand& operand = kernel.operands()[i];
    gpu::Ref ref = refs[i];
    if (operand.source.kind == Source::Kind::Fault) {
      if (!fault_buffer_) fault_buffer_ = device_.allocate(sizeof fault_);
      ref = {{fault_buffer_.get()}, DataType::UInt8};  // Bytes are written as atomic words.
      batch_.may_fault = true;
    }
    const Storage& storage = Storage::of(ref.address.buffer);
    const uint64_t size = element_size(ref.type);
    const uint64_t last = ref.address.offset + std::max<int64_t>(operand.count, 1) * size - 1;
    const auto chunks = static_cast<size_t>(
        std::min<uint64_t>(last / device_.chunk_bytes() + 1, storage.chunks.size()));
    bound.push_back({ref.type, chunks, static_cast<uint32_t>(ref.address.offset / size)});
    for (size_t chunk = 0; chunk < chunks; ++chunk) {
      ranges.push_back(use({ref.address.buffer, chunk * device_.chunk_bytes()}, SIZE_MAX));
    }
    append_bytes(key, std::span(&storage.serial, 1));
  }
  if (const uint32_t most = driver_.adapter().limits.bindings; ranges.size() > most) {
    fail(ErrorKind::Limit,
         "its tensors need {} buffers of up to {} bytes (maxStorageBufferBindingSize), but this "
         "WebGPU adapter binds only {} (maxStorageBuffersPerShaderStage). Use smaller inputs, or "
         "the device \"cpu\"",
         ranges.size(), device_.chunk_bytes(), most);
  }
  const std::shared_ptr<BindGroup> group =
      bind_group_for(kernel.shader(bound, device_.target()), ranges, std::move(key));
  batch_.commands.push_back(
      {group->pipeline.get(), group->group.get(), {kernel.grid(0), kernel.grid(1)}});
  batch_.objects.push_back(group);
}

std::shared_ptr<Stream::BindGroup> Stream::bind_group_for(const Kernel::Shader& shader,
                                                          std::span<const BufferRange> ranges,
                                                          std::string key) {
  const Object pipeline = device_.pipeline_for(shader);
  const uint64_t pipeline_number = reinterpret_cast<uintptr_t>(pipeline.get());
  key.insert(0, reinterpret_cast<const char*>(&pipeline_number), sizeof pipeline_number);
  append_bytes(key, std::span(shader.uniforms));
  if (const auto found = bind_groups_.find(key); found != bind_groups_.end()) return found->second;

  const auto bytes = static_cast<uint32_t>(shader.uniforms.size() * kWord);
  const Object uniforms = driver_.make_buffer(bytes, Usage::Uniform);
  std::vector<BufferRange> all{{uniforms.get(), 0, bytes}};
  driver_.write(all[0], shader.uniforms.data());
  all.insert(all.end(), ranges.begin(), ranges.end());
  // Captured graphs keep their own, so this only makes steps of data-dependent shapes bind again.
  constexpr size_t kMostBindGroups = 8192;
  if (bind_groups_.size() >= kMostBindGroups) bind_groups_.clear();
  auto made = std::make_shared<BindGroup>(
      BindGroup{pipeline, uniforms, driver_.make_bind_group(pipeline.get(), all)});
  return bind_groups_[std::move(key)] = std::move(made);
}

std::unique_ptr<gpu::CapturedGraph> Stream::capture(FunctionRef<void()> launches) {
  // The launches' weights are on the device already, so they only add commands.
  Batch earlier = std::exchange(batch_, {});
  try {
    launches();
  } catch (...) {
    batch_ = std::move(earlier);
    throw;
  }
  return std::make_unique<Batch>(std::exchange(batch_, std::move(earlier)));
}

void Stream::replay(const gpu::CapturedGraph& graph) {
  // The session submits before it drops a graph or the arena, so neither has to be kept alive.
  const auto& batch = static_cast<const Batch&>(graph);
  batch_.commands.insert(batch_.commands.end(), batch.commands.begin(), batch.commands.end());
  batch_.may_fault |= batch.may_fault;
  has_replay_ = true;
}

double Stream::time(FunctionRef<void()> launches) {
  const std::unique_ptr<gpu::CapturedGraph> graph = capture(launches);
  const std::vector<Command>& once = static_cast<const Batch&>(*graph).commands;
  const std::vector<Object> buffers = buffers_;
  submit();
  const double first = driver_.time(once);
  // Browsers round timestamps to about 0.1 ms, so short work is timed as many in a row.
  constexpr double kLongEnough = 1e-3;
  constexpr double kMostInARow = 32;
  const auto count =
      static_cast<int>(std::ceil(kLongEnough / std::max(first, kLongEnough / kMostInARow)));
  std::vector<Command> many;
  for (int i = 0; i < count; ++i) many.insert(many.end(), once.begin(), once.end());
  const double each = driver_.time(many) / count;
  return count == 1 ? std::min(first, each) : each;
}

gpu::Fault Stream::take_fault() {
  const FaultRecord record = std::exchange(fault_, {});
  upload({fault_buffer_.get()}, &fault_, sizeof fault_);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the address has passed through the device.
  return {reinterpret_cast<const void*>(static_cast<uintptr_t>(record.node)), record.index,
          record.size};
}

}  // namespace ferrule::webgpu
