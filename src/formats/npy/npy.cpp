#include "formats/npy/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "base/check.h"
#include "base/convert.h"
#include "base/data_type.h"
#include "base/read_only_file.h"
#include "base/tensors.h"
#include "base/utf8.h"
#include "formats/identify.h"
#include "formats/npy/header.h"

namespace ferrule::npy {
namespace {

/// NumPy's numeric types, by their dtype strings without the byte order.
constexpr auto kNumericTypes = std::to_array<std::pair<std::string_view, DataType>>({
    {"b1", DataType::Bool},
    {"i1", DataType::Int8},
    {"i2", DataType::Int16},
    {"i4", DataType::Int32},
    {"i8", DataType::Int64},
    {"u1", DataType::UInt8},
    {"u2", DataType::UInt16},
    {"u4", DataType::UInt32},
    {"u8", DataType::UInt64},
    {"f2", DataType::Float16},
    {"f4", DataType::Float32},
    {"f8", DataType::Float64},
    {"c8", DataType::Complex64},
    {"c16", DataType::Complex128},
});

/// How elements lie in a file.
struct Layout {
  DataType type = DataType::String;
  /// The bytes of an element, and of each number or character in it.
  size_t size = 0;
  size_t word = 0;
  bool big_endian = false;
};

Layout parse_description(std::string_view description) {
  Layout layout{.big_endian = description.starts_with('>')};
  const std::string_view code = description.substr(description.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const auto& [known, type] : kNumericTypes) {
    if (code != known) continue;
    layout.type = type;
    layout.size = element_size(type);
    layout.word = code[0] == 'c' ? layout.size / 2 : layout.size;
    return layout;
  }
  if (code.starts_with('U') || code.starts_with('S')) {
    uint32_t characters = 0;
    std::from_chars(code.data() + 1, code.data() + code.size(), characters);
    layout.word = code[0] == 'U' ? 4 : 1;
    layout.size = characters * layout.word;
    if (characters > 0) return layout;
  }
  if (code.starts_with('O')) {
    fail(ErrorKind::Unsupported,
         "it holds pickled Python objects, which are never loaded; give the array a plain type, as "
         "with array.astype(str), and save it again");
  }
  fail(ErrorKind::Unsupported, "its elements are of NumPy's type \"{}\", which ONNX does not have",
       description);
}

std::string to_utf8(std::string_view utf32) {
  std::string text;
  for (size_t i = 0; i < utf32.size(); i += 4) {
    int32_t code = 0;
    std::memcpy(&code, &utf32[i], sizeof code);
    require(is_code_point(code), "it holds text that is not Unicode");
    append_utf8(code, text);
  }
  return text;
}

/// Nothing if the text is not UTF-8.
std::optional<std::string> to_utf32(std::string_view text) {
  std::string utf32;
  while (!text.empty()) {
    const auto [code, bytes] = decode_utf8(text);
    if (code < 0) return std::nullopt;
    utf32.append(reinterpret_cast<const char*>(&code), sizeof code);
    text.remove_prefix(bytes);
  }
  return utf32;
}

void swap_bytes(char* bytes, size_t size, const Layout& layout) {
  if (!layout.big_endian) return;
  for (size_t i = 0; i < size; i += layout.word) std::reverse(bytes + i, bytes + i + layout.word);
}

Tensor decode_elements(std::string_view data, const Layout& layout, const Shape& shape) {
  Tensor tensor = uninitialized(layout.type, shape);
  if (layout.type == DataType::String) {
    for (int64_t i = 0; i < tensor.size(); ++i) {
      std::string text(data.substr(i * layout.size, layout.size));
      swap_bytes(text.data(), text.size(), layout);
      if (layout.word == 4) text = to_utf8(text);
      text.erase(text.find_last_not_of('\0') + 1);
      tensor.data<std::string>()[i] = std::move(text);
    }
  } else if (layout.type == DataType::Bool) {
    std::transform(data.begin(), data.end(), tensor.data<bool>(), [](char c) { return c != 0; });
  } else {
    auto* bytes = static_cast<char*>(tensor.raw_data());
    std::copy(data.begin(), data.end(), bytes);
    swap_bytes(bytes, data.size(), layout);
  }
  return tensor;
}

Tensor from_fortran_order(const Tensor& stored) {
  const Shape& shape = stored.shape();
  if (stored.size() == 0) return stored;
  Ints strides = filled(shape.size(), 1);
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  }
  Tensor tensor = uninitialized(stored.type(), shape);
  copy_strided(stored, 0, strides, tensor, 0, strides_of(shape), shape);
  return tensor;
}

/// Writes the strings as Unicode or, if any is not valid UTF-8, as bytes.
void write_strings(const Tensor& tensor, ByteSink sink) {
  const std::span texts(tensor.data<std::string>(), tensor.size());
  std::vector<std::string> elements;
  for (const std::string& text : texts) {
    if (std::optional<std::string> utf32 = to_utf32(text)) elements.push_back(std::move(*utf32));
  }
  const bool is_unicode = elements.size() == texts.size();
  if (!is_unicode) elements.assign(texts.begin(), texts.end());
  const size_t word = is_unicode ? 4 : 1;
  size_t size = word;
  for (const std::string& element : elements) size = std::max(size, element.size());
  sink(bytes_of(write_header(
      {fmt::format("{}{}", is_unicode ? "<U" : "|S", size / word), false, tensor.shape()})));
  for (std::string element : elements) {
    element.resize(size);
    sink(bytes_of(element));
  }
}

}  // namespace

bool is_npy(std::span<const std::byte> bytes) { return as_text(bytes).starts_with(kMagic); }

Tensor read_npy(std::span<const std::byte> bytes) {
  if (!is_npy(bytes)) {
    const std::optional<std::string> kind = identify_foreign(bytes);
    fail("it is not a NumPy array (.npy){}", kind ? ", but " + *kind : "");
  }
  std::string_view data = as_text(bytes);
  const Header header = take_header(data);
  const Layout layout = parse_description(header.description);
  const int64_t count = element_count(header.shape);
  require(count <= data.size() / layout.size,
          "it is cut off: its shape {} needs {} elements, but it has {}", header.shape, count,
          data.size() / layout.size);
  const Tensor tensor = decode_elements(data.substr(0, count * layout.size), layout, header.shape);
  return header.fortran_order ? from_fortran_order(tensor) : tensor;
}

Tensor load_npy(const std::string& path) {
  const Bytes bytes = read_file(path);
  try {
    return read_npy(bytes.span);
  } catch (const Error& error) {
    rethrow_with_context(error, path);
  }
}

void write_npy(const Tensor& tensor, ByteSink sink) {
  const DataType type = tensor.type();
  require(type != DataType::Undefined, "there is no tensor to write");
  if (type == DataType::String) {
    write_strings(tensor, sink);
    return;
  }
  for (const auto& [code, known] : kNumericTypes) {
    if (known != type) continue;
    const char order = element_size(type) == 1 ? '|' : '<';
    sink(bytes_of(write_header({order + std::string(code), false, tensor.shape()})));
    sink({static_cast<const std::byte*>(tensor.raw_data()), tensor.byte_size()});
    return;
  }
  const DataType byte_type = is_unsigned(type) ? DataType::UInt8 : DataType::Int8;
  write_npy(converted(tensor, is_floating(type) ? DataType::Float32 : byte_type), sink);
}

void save_npy(const Tensor& tensor, const std::string& path) {
  AtomicFile file(path);
  write_npy(tensor, [&](std::span<const std::byte> piece) { file.write(piece); });
  file.commit();
}

}  // namespace ferrule::npy
