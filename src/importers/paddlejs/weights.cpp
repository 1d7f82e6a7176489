#include "importers/paddlejs/weights.h"

#include <algorithm>
#include <cstring>

#include "base/check.h"
#include "base/limits.h"
#include "base/names.h"
#include "base/shapes.h"

namespace ferrule::paddlejs {
namespace {

uint64_t byte_count(const Declaration& variable) {
  try {
    return static_cast<uint64_t>(element_count(variable.shape)) * sizeof(float);
  } catch (const Error& error) {
    rethrow_with_context(error, fmt::format("variable \"{}\"", variable.name));
  }
}

void set_value(Declaration& variable, Bytes bytes) {
  variable.value = std::make_shared<const ir::Constant>(
      DataType::Float32, variable.shape, ir::Constant::Stored{bytes.span, std::move(bytes.owner)});
}

void set_from_list(Declaration& variable, const Json& list) {
  require(list.floats && list.items.empty(),
          "the data of variable \"{}\" must be a flat list of numbers", variable.name);
  const uint64_t needed = byte_count(variable) / sizeof(float);
  require(list.floats->size() == needed, "variable \"{}\" has {} values, but its shape {} takes {}",
          variable.name, list.floats->size(), Shape(variable.shape), needed);
  list.floats->shrink_to_fit();
  set_value(variable, {std::as_bytes(std::span(*list.floats)), list.floats});
}

std::string chunk_name(int64_t number) { return fmt::format("chunk_{}.dat", number); }

/// Files that are read as one stream.
class Chunks {
 public:
  explicit Chunks(int64_t first) : first_(first) {}

  void add(Bytes bytes) {
    size_ += bytes.span.size();
    pieces_.push_back(std::move(bytes));
  }
  uint64_t size() const { return size_; }
  std::string next_name() const { return chunk_name(first_ + std::ssize(pieces_)); }

  /// The next `size` bytes, which must exist. They are copied only if they span several files.
  Bytes take(size_t size) {
    std::string joined;
    while (joined.size() < size) {
      Bytes& piece = pieces_[current_];
      const auto part = piece.span.first(std::min(size - joined.size(), piece.span.size()));
      piece.span = piece.span.subspan(part.size());
      if (piece.span.empty()) ++current_;
      if (part.size() == size) return {part, piece.owner};
      joined += as_text(part);
    }
    return Bytes::copy_of(bytes_of(joined));
  }

  [[noreturn]] void refuse_size(uint64_t needed, bool is_counted) const {
    // The converter gives every chunk but the last the same size.
    size_t largest = 0;
    for (const Bytes& piece : pieces_) largest = std::max(largest, piece.span.size());
    size_t odd = 0;
    while (odd + 1 < pieces_.size() && pieces_[odd].span.size() == largest) ++odd;
    const bool is_short = size_ < needed;
    if (!is_short) odd = pieces_.size() - 1;
    fail(
        "\"{}\" is {}{}: the weights take {} bytes, but the files hold {}. Download or convert "
        "the model again",
        chunk_name(first_ + static_cast<int64_t>(odd)),
        is_short ? "cut off" : "too long, or of another model",
        is_short && !is_counted ? fmt::format(", or \"{}\" is missing", next_name()) : "", needed,
        size_);
  }

 private:
  int64_t first_;
  std::vector<Bytes> pieces_;
  uint64_t size_ = 0;
  size_t current_ = 0;
};

/// Every file, or an error that names the first missing one.
std::vector<Bytes> open_all(const Names& names, const onnx::ExternalFiles& files) {
  std::vector<Bytes> found;
  const std::string* missing = nullptr;
  for (const std::string& name : names) {
    if (std::optional<Bytes> bytes = files.try_open(name)) {
      found.push_back(std::move(*bytes));
    } else if (missing == nullptr) {
      missing = &name;
    }
  }
  if (missing != nullptr) {
    const size_t others = names.size() - found.size() - 1;
    fail(ErrorKind::File, "its weights' file \"{}\" is missing{}: {}", *missing,
         others > 0 ? fmt::format(", with {} more", others) : "", files.remedy());
  }
  return found;
}

Chunks counted_chunks(int64_t count, const onnx::ExternalFiles& files) {
  require(count > 0 && count <= limits::kWeightChunks, "\"chunkNum\" must be from 0 to {}",
          limits::kWeightChunks);
  Names names;
  for (int64_t number = 1; number <= count; ++number) names.push_back(chunk_name(number));
  Chunks chunks(1);
  for (Bytes& bytes : open_all(names, files)) chunks.add(std::move(bytes));
  return chunks;
}

/// Early models do not say how many chunks they have, nor whether the first is 0 or 1.
Chunks probed_chunks(uint64_t needed, const onnx::ExternalFiles& files) {
  std::optional<Bytes> one = files.try_open(chunk_name(1));
  std::optional<Bytes> zero;
  if (!one || one->span.size() != needed) zero = files.try_open(chunk_name(0));
  Chunks chunks(zero ? 0 : 1);
  if (zero) chunks.add(std::move(*zero));
  for (std::optional<Bytes> next = std::move(one); next && chunks.size() < needed;) {
    if (next->span.empty()) break;
    chunks.add(std::move(*next));
    next = chunks.size() < needed ? files.try_open(chunks.next_name()) : std::nullopt;
  }
  return chunks;
}

void read_own_files(const std::vector<Declaration*>& wanted, const onnx::ExternalFiles& files) {
  Names names;
  for (const Declaration* variable : wanted) names.push_back(variable->name + ".json");
  if (!files.try_open(names[0])) {
    fail(ErrorKind::File,
         "variable \"{}\" has no data, and \"chunk_1.dat\", \"chunk_0.dat\" and \"{}\" are all "
         "missing: {}",
         wanted[0]->name, names[0], files.remedy());
  }
  const std::vector<Bytes> texts = open_all(names, files);
  for (size_t i = 0; i < wanted.size(); ++i) {
    try {
      set_from_list(*wanted[i], parse_json(as_text(texts[i].span)));
    } catch (const Error& error) {
      rethrow_with_context(error, names[i]);
    }
  }
}

void read_files(Description& model, const std::vector<Declaration*>& wanted,
                const onnx::ExternalFiles& files) {
  uint64_t needed = 0;
  uint64_t inlined = 0;
  for (const Declaration& variable : model.variables) {
    if (!variable.is_persistable) continue;
    needed += byte_count(variable);
    if (variable.data != nullptr) inlined += byte_count(variable);
    require(needed <= uint64_t{1} << 62, "variable \"{}\" is too large", variable.name);
  }
  const Json& count = model.json["chunkNum"];
  const bool is_counted = !count.is_null();
  require(!is_counted || !count.is_off(), "variable \"{}\" has no data, and \"chunkNum\" is 0",
          wanted[0]->name);
  Chunks chunks =
      is_counted ? counted_chunks(count.integer(), files) : probed_chunks(needed, files);
  if (!is_counted && chunks.size() == 0) {
    read_own_files(wanted, files);
    return;
  }
  const bool lacks_inlined = chunks.size() == needed - inlined;
  if (chunks.size() != needed && !lacks_inlined) chunks.refuse_size(needed, is_counted);
  for (Declaration& variable : model.variables) {
    if (!variable.is_persistable || (variable.data != nullptr && lacks_inlined)) continue;
    set_value(variable, chunks.take(static_cast<size_t>(byte_count(variable))));
  }
}

/// Transposes values that are stored as NHWC, although their shape is declared as NCHW.
void move_channels_first(Declaration& variable) {
  const size_t rank = variable.shape.size();
  if (!variable.value || rank < 3 || variable.value->size() == 0) return;
  const auto channels = static_cast<size_t>(variable.shape[rank - 3]);
  const auto plane = static_cast<size_t>(variable.shape[rank - 2] * variable.shape[rank - 1]);
  const std::byte* from = variable.value->bytes().data();
  Tensor moved(DataType::Float32, variable.shape);
  auto* to = moved.data<float>();
  for (size_t i = 0; i < static_cast<size_t>(moved.size()); ++i) {
    const size_t inner = i % (channels * plane);
    const size_t stored = i - inner + inner % plane * channels + inner / plane;
    std::memcpy(to + i, from + stored * sizeof(float), sizeof(float));
  }
  variable.value = ir::make_constant(moved);
}

}  // namespace

void load_weights(Description& model, const onnx::ExternalFiles& files) {
  const Json& layout = model.json["dataLayout"];
  const std::string order = layout.is_off() ? "nchw" : lower_case(layout.string());
  if (order != "nchw" && order != "nhwc") {
    fail(ErrorKind::Unsupported, "the \"dataLayout\" \"{}\" is not supported", layout.text);
  }
  std::vector<Declaration*> wanted;
  for (const size_t position : model.sources) {
    Declaration& variable = model.variables[position];
    if (variable.data != nullptr) {
      set_from_list(variable, *variable.data);
    } else if (variable.is_persistable && !model.is_fed(variable.name)) {
      wanted.push_back(&variable);
    }
  }
  if (!wanted.empty()) read_files(model, wanted, files);
  if (order == "nhwc") {
    for (const size_t position : model.sources) move_channels_first(model.variables[position]);
  }
}

}  // namespace ferrule::paddlejs
