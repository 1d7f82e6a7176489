#include "formats/onnx/tensors.h"

#include <charconv>
#include <cstring>
#include <optional>

#include "base/byte_size.h"
#include "base/check.h"
#include "base/convert.h"
#include "base/data_type.h"
#include "base/limits.h"
#include "base/tensors.h"
#include "formats/onnx/schema.h"
#include "formats/onnx/types.h"
#include "formats/onnx/writer.h"

namespace ferrule::onnx {
namespace {

using Pieces = std::vector<std::string_view>;

/// The typed field (such as float_data) that holds this type's elements when raw_data is not used.
uint32_t typed_field(DataType type) {
  switch (type) {
    case DataType::Float32:
    case DataType::Complex64:
      return tensor_field::kFloats;
    case DataType::Float64:
    case DataType::Complex128:
      return tensor_field::kDoubles;
    case DataType::Int64:
      return tensor_field::kInt64s;
    case DataType::UInt32:
    case DataType::UInt64:
      return tensor_field::kUInt64s;
    case DataType::String:
      return tensor_field::kStrings;
    default:
      return tensor_field::kInt32s;
  }
}

void expect_elements(size_t found, const Shape& shape) {
  if (found != element_count(shape)) {
    fail(ErrorKind::InvalidModel, "its shape {} needs {} elements, but it has {}", shape,
         element_count(shape), found);
  }
}

/// The low bytes of each varint, which is raw_data's layout for all but the 6-bit types.
std::string decode_varints(const Pieces& pieces, DataType type) {
  const size_t width = element_size(type);
  std::string bytes;
  for (std::string_view piece : pieces) {
    while (!piece.empty()) {
      uint64_t value = take_varint(piece);
      if (type == DataType::Bool) value = value == 0 ? 0 : 1;
      bytes.append(reinterpret_cast<const char*>(&value), width);
    }
  }
  return bytes;
}

/// Packs `bits`-as_int64 elements, given one to a byte, into a little-endian bit stream.
std::string pack_bits(std::span<const std::byte> elements, int bits) {
  std::string packed;
  unsigned window = 0;
  int filled = 0;
  for (const std::byte element : elements) {
    window |= (static_cast<unsigned>(element) & ((1U << bits) - 1)) << filled;
    filled += bits;
    if (filled >= 8) {
      packed.push_back(static_cast<char>(window));
      window >>= 8;
      filled -= 8;
    }
  }
  if (filled > 0) packed.push_back(static_cast<char>(window));
  return packed;
}

uint64_t parse_byte_count(const std::string& key, const std::string& text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail(ErrorKind::InvalidModel, "the {} of its external data, \"{}\", is not a number of bytes",
         key, text);
  }
  return value;
}

Tensor densify(const Tensor& values, const Tensor& indices, const Shape& shape) {
  const int64_t count = values.size();
  const bool is_flat = indices.shape() == Shape{count};
  require(
      is_integer(indices.type()) && (is_flat || indices.shape() == Shape{count, std::ssize(shape)}),
      "{} indices of shape {} do not fit {} values of a tensor of shape {}", indices.type(),
      indices.shape(), count, shape);
  Tensor dense(values.type(), shape);
  const Shape limits = is_flat ? Shape{dense.size()} : shape;
  const Tensor as_int64 = converted(indices, DataType::Int64);
  const auto* index = as_int64.data<int64_t>();
  for (int64_t i = 0; i < count; ++i) {
    int64_t offset = 0;
    for (const int64_t limit : limits) {
      require(*index >= 0 && *index < limit, "the index {} is outside its shape {}", *index, shape);
      offset = offset * limit + *index++;
    }
    copy_elements(values, i, dense, offset, 1);
  }
  return dense;
}

std::string not_external() {
  Message field;
  field.integer(tensor_field::kIsExternal, 0);
  return field.str();
}

[[noreturn]] void rethrow_for_tensor(const Error& error, std::string_view name) {
  const ErrorKind kind =
      error.kind() == ErrorKind::InvalidArgument ? ErrorKind::InvalidModel : error.kind();
  if (name.empty()) fail(kind, "a tensor: {}", error.what());
  fail(kind, "tensor \"{}\": {}", name, error.what());
}

}  // namespace

struct TensorReader::Parts {
  std::string_view message;
  Shape shape;
  int64_t type = 0;
  std::optional<std::string_view> raw;
  /// The encoded elements of the typed field, and its number.
  Pieces typed;
  uint32_t typed_number = 0;
  bool is_external = false;
  Pieces external;

  void add_typed(const Fields& fields, WireType element) {
    const std::string_view piece = fields.packed(element);
    if (piece.empty() && fields.number() != tensor_field::kStrings) return;
    require(typed.empty() || typed_number == fields.number(), "it has data of several types");
    typed_number = fields.number();
    typed.push_back(piece);
  }
};

NamedConstant TensorReader::dense(std::string_view message) {
  NamedConstant result;
  try {
    Parts parts{message};
    std::vector<int64_t> dims;
    for (Fields fields(message); fields.next();) {
      switch (fields.number()) {
        case tensor_field::kDims:
          fields.append_to(dims);
          break;
        case tensor_field::kType:
          parts.type = fields.integer();
          break;
        case tensor_field::kName:
          result.name = text_or_keep(fields, result.extra);
          break;
        case tensor_field::kRaw:
          parts.raw = fields.text();
          break;
        case tensor_field::kFloats:
          parts.add_typed(fields, WireType::Fixed32);
          break;
        case tensor_field::kDoubles:
          parts.add_typed(fields, WireType::Fixed64);
          break;
        case tensor_field::kInt32s:
        case tensor_field::kInt64s:
        case tensor_field::kUInt64s:
          parts.add_typed(fields, WireType::Varint);
          break;
        case tensor_field::kStrings:
          parts.add_typed(fields, WireType::Sized);
          break;
        case tensor_field::kExternal:
          parts.external.push_back(fields.text());
          break;
        case tensor_field::kIsExternal:
          parts.is_external = fields.integer() != 0;
          // Once the data is loaded the tensor is marked as not external, as ONNX's own library
          // does.
          if (options_.keep_encoding) result.extra += not_external();
          break;
        case tensor_field::kSegment:
          fail(ErrorKind::Unsupported, "tensors stored in segments are not supported");
        default:
          result.extra += fields.whole();
      }
    }
    parts.shape = dims;
    result.constant = decode(parts);
  } catch (const Error& error) {
    rethrow_for_tensor(error, result.name);
  }
  return result;
}

ir::ConstantPtr TensorReader::decode(const Parts& parts) {
  require(parts.type != 0, "it has no element type");
  const DataType type = data_type_from_number(parts.type);
  const int64_t count = element_count(parts.shape);
  const auto stored = [&](Bytes bytes) {
    ir::Constant::Stored content{bytes.span, std::move(bytes.owner)};
    if (options_.keep_encoding && (!parts.raw || !parts.typed.empty())) {
      content.original_message = {bytes_of(parts.message), owner_};
    }
    return std::make_shared<const ir::Constant>(type, parts.shape, std::move(content));
  };
  if (type != DataType::String) {
    if (parts.is_external && count > 0) return external(parts, type, ir::raw_size(type, count));
    if (parts.raw && (!parts.raw->empty() || parts.typed.empty())) {
      return stored({bytes_of(*parts.raw), owner_});
    }
  }
  const uint32_t field = typed_field(type);
  require(parts.typed.empty() || parts.typed_number == field,
          "it is of type {}, but has data of another type", type);

  if (type == DataType::String) {
    expect_elements(parts.typed.size(), parts.shape);
    Tensor tensor(type, parts.shape);
    std::copy(parts.typed.begin(), parts.typed.end(), tensor.data<std::string>());
    return ir::make_constant(tensor);
  }
  std::string bytes;
  if (field == tensor_field::kFloats || field == tensor_field::kDoubles) {
    if (parts.typed.size() == 1) return stored({bytes_of(parts.typed[0]), owner_});
    for (const std::string_view piece : parts.typed) bytes += piece;
  } else {
    bytes = decode_varints(parts.typed, type);
    if (bit_width(type) == 6) {
      expect_elements(bytes.size(), parts.shape);
      bytes = pack_bits(bytes_of(bytes), 6);
    }
  }
  return stored(Bytes::from(std::move(bytes)));
}

ir::ConstantPtr TensorReader::external(const Parts& parts, DataType type, uint64_t size) {
  Location location{.length = size};
  for (const std::string_view entry : parts.external) {
    const auto [key, value] = read_entry(entry);
    if (key == "location") location.file = value;
    if (key == "offset") location.offset = parse_byte_count(key, value);
    if (key == "length") location.length = parse_byte_count(key, value);
  }
  require(!location.file.empty() || options_.resolve, "its external data has no location");
  require(location.length == size, "a {} tensor of shape {} takes {} bytes, but its length is {}",
          type, parts.shape, size, location.length);
  ir::ConstantPtr& known = external_[{location.file, location.offset}];
  if (!known || known->type() != type || known->shape() != parts.shape) {
    known = std::make_shared<const ir::Constant>(
        type, parts.shape, options_.resolve ? options_.resolve(location) : files_.find(location));
  }
  return known;
}

NamedConstant TensorReader::sparse(std::string_view message) {
  NamedConstant result;
  ir::ConstantPtr indices;
  std::vector<int64_t> dims;
  for (Fields fields(message); fields.next();) {
    if (fields.number() == sparse_field::kValues) result = dense(fields.text());
    if (fields.number() == sparse_field::kIndices) indices = dense(fields.text()).constant;
    if (fields.number() == sparse_field::kDims) fields.append_to(dims);
  }
  try {
    require(result.constant != nullptr, "it is sparse, but has no values");
    // A few bytes can describe a sparse tensor of any size, so the dense size is limited.
    densified_bytes_ += element_count(dims) * element_size(result.constant->type());
    if (densified_bytes_ > limits::kSparseBytes) {
      fail(ErrorKind::Limit, "with its shape {}, sparse tensors would take over {} when dense",
           Shape(dims), format_bytes(limits::kSparseBytes));
    }
    result.constant = ir::make_constant(
        densify(result.constant->tensor(), indices ? indices->tensor() : int64_tensor({}), dims));
  } catch (const Error& error) {
    rethrow_for_tensor(error, result.name);
  }
  return result;
}

Bytes raw_data(const ir::ConstantPtr& constant) {
  const std::span<const std::byte> bytes = constant->bytes();
  const int bits = bit_width(constant->type());
  return bits < 8 ? Bytes::from(pack_bits(bytes, bits)) : Bytes{bytes, constant};
}

Message write_tensor(const ir::ConstantPtr& constant, const Location* location) {
  Message tensor;
  for (const int64_t size : constant->shape()) tensor.integer(tensor_field::kDims, size);
  tensor.integer(tensor_field::kType, static_cast<int64_t>(constant->type()));
  if (location != nullptr) {
    tensor.message(tensor_field::kExternal, write_entry("location", location->file));
    tensor.message(tensor_field::kExternal,
                   write_entry("offset", std::to_string(location->offset)));
    tensor.message(tensor_field::kExternal,
                   write_entry("length", std::to_string(location->length)));
    tensor.integer(tensor_field::kIsExternal, 1);
  } else if (constant->type() == DataType::String) {
    const auto* texts = constant->tensor().data<std::string>();
    for (int64_t i = 0; i < constant->size(); ++i) tensor.text(tensor_field::kStrings, texts[i]);
  } else if (!constant->original_message().span.empty()) {
    for (Fields fields(as_text(constant->original_message().span)); fields.next();) {
      if (fields.number() == typed_field(constant->type())) tensor.encoded(fields.whole());
    }
  } else {
    tensor.bytes(tensor_field::kRaw, raw_data(constant));
  }
  return tensor;
}

}  // namespace ferrule::onnx
