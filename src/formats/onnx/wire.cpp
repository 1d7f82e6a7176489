#include "formats/onnx/wire.h"

#include <bit>
#include <cstring>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

#include "base/check.h"

namespace ferrule::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "weights are used as they lie in files");

[[noreturn]] void malformed(const char* what) {
  fail(ErrorKind::InvalidModel, "the data is damaged ({})", what);
}

}  // namespace

uint64_t take_varint(std::string_view& bytes) {
  const char* position = bytes.data();
  try {
    const uint64_t value = protozero::decode_varint(&position, bytes.data() + bytes.size());
    bytes.remove_prefix(position - bytes.data());
    return value;
  } catch (const protozero::exception&) {
    malformed("a number does not end");
  }
}

uint64_t Fields::header_varint() {
  missing_ = rest_.size() < protozero::max_varint_length ? 1 : 0;
  const uint64_t value = take_varint(rest_);
  missing_ = 0;
  return value;
}

bool Fields::next() {
  if (rest_.empty()) return false;
  const char* start = rest_.data();
  const uint64_t key = header_varint();
  if (key < 8 || key > UINT32_MAX) malformed("a field has an impossible number");
  number_ = key >> 3;
  type_ = static_cast<WireType>(key & 7);
  uint64_t length = 0;
  switch (type_) {
    case WireType::Varint: {
      const std::string_view before = rest_;
      header_varint();
      length = before.size() - rest_.size();
      rest_ = before;
      break;
    }
    case WireType::Fixed64:
      length = 8;
      break;
    case WireType::Fixed32:
      length = 4;
      break;
    case WireType::Sized:
      length = header_varint();
      break;
    default:
      malformed("a field has an unknown encoding");
  }
  if (length > rest_.size()) {
    missing_ = length - rest_.size();
    malformed("a field runs past the end");
  }
  payload_ = rest_.substr(0, length);
  rest_.remove_prefix(length);
  whole_ = {start, static_cast<size_t>(rest_.data() - start)};
  return true;
}

void Fields::wrong_type() const {
  fail(ErrorKind::InvalidModel, "the data is damaged (field {} has the wrong encoding)", number_);
}

int64_t Fields::integer() const {
  if (type_ != WireType::Varint) wrong_type();
  std::string_view bytes = payload_;
  return static_cast<int64_t>(take_varint(bytes));
}

float Fields::real() const {
  if (type_ != WireType::Fixed32) wrong_type();
  float value = 0;
  std::memcpy(&value, payload_.data(), sizeof value);
  return value;
}

std::string_view Fields::packed(WireType element) const {
  if (type_ != element && type_ != WireType::Sized) wrong_type();
  return payload_;
}

void Fields::append_to(std::vector<int64_t>& integers) const {
  for (std::string_view bytes = packed(WireType::Varint); !bytes.empty();) {
    integers.push_back(static_cast<int64_t>(take_varint(bytes)));
  }
}

void Fields::append_to(std::vector<float>& reals) const {
  const std::string_view bytes = packed(WireType::Fixed32);
  if (bytes.size() % sizeof(float) != 0) wrong_type();
  if (bytes.empty()) return;
  const size_t count = reals.size();
  reals.resize(count + bytes.size() / sizeof(float));
  std::memcpy(&reals[count], bytes.data(), bytes.size());
}

void Message::encoded_if_new(std::string_view fields) {
  for (Fields each(fields); each.next();) {
    if (each.number() >= 64 || (numbers_ >> each.number() & 1) == 0) encoded(each.whole());
  }
}

void Message::header(uint32_t field, WireType type) {
  if (field < 64) numbers_ |= uint64_t{1} << field;
  protozero::add_varint_to_buffer(&tail_, (uint64_t{field} << 3) | static_cast<uint64_t>(type));
}

void Message::integer(uint32_t field, int64_t value) {
  header(field, WireType::Varint);
  protozero::add_varint_to_buffer(&tail_, static_cast<uint64_t>(value));
}

void Message::real(uint32_t field, float value) {
  header(field, WireType::Fixed32);
  tail_.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void Message::text(uint32_t field, std::string_view value) {
  header(field, WireType::Sized);
  protozero::add_varint_to_buffer(&tail_, value.size());
  tail_ += value;
}

void Message::optional_text(uint32_t field, std::string_view value) {
  if (!value.empty()) text(field, value);
}

void Message::append(Bytes piece) {
  constexpr size_t kWorthReferring = 4096;
  if (piece.span.size() < kWorthReferring) {
    tail_ += as_text(piece.span);
    return;
  }
  pieces_size_ += tail_.size() + piece.span.size();
  if (!tail_.empty()) pieces_.push_back(Bytes::from(std::exchange(tail_, {})));
  pieces_.push_back(std::move(piece));
}

void Message::bytes(uint32_t field, Bytes value) {
  header(field, WireType::Sized);
  protozero::add_varint_to_buffer(&tail_, value.span.size());
  append(std::move(value));
}

void Message::message(uint32_t field, Message&& inner) {
  header(field, WireType::Sized);
  protozero::add_varint_to_buffer(&tail_, inner.size());
  for (Bytes& piece : inner.pieces_) append(std::move(piece));
  tail_ += inner.tail_;
}

void Message::write(ByteSink sink) const {
  for (const Bytes& piece : pieces_) sink(piece.span);
  sink(bytes_of(tail_));
}

std::string Message::str() const {
  std::string result;
  result.reserve(size());
  write([&](std::span<const std::byte> piece) { result += as_text(piece); });
  return result;
}

}  // namespace ferrule::onnx
