// The protocol buffer encoding. Only protozero's varints are used: its reader and writer hold
// lengths in 32 bits, and its reader asserts where a damaged file calls for an error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace ferrule::onnx {

enum class WireType : uint8_t { Varint = 0, Fixed64 = 1, Sized = 2, Fixed32 = 5 };

/// Takes a varint off the front of `bytes`. Throws if there is none.
uint64_t take_varint(std::string_view& bytes);

/// Walks the fields of a message. Throws an InvalidModel error if one is malformed, or is asked
/// for as a type that it is not.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) {}

  /// Moves to the next field; false after the last.
  bool next();
  /// After next() has thrown: at least how many more bytes the message should have had, or 0 if
  /// it was malformed in another way.
  uint64_t missing() const { return missing_; }

  uint32_t number() const { return number_; }
  /// The whole encoded field, for writing it back unchanged.
  std::string_view whole() const { return whole_; }

  int64_t integer() const;
  float real() const;
  /// A string, bytes or a message.
  std::string_view text() const { return packed(WireType::Sized); }
  /// The encoded elements of a repeated field, whether it holds one or many.
  std::string_view packed(WireType element) const;
  void append_to(std::vector<int64_t>& integers) const;
  void append_to(std::vector<float>& reals) const;

 private:
  uint64_t header_varint();
  [[noreturn]] void wrong_type() const;

  std::string_view rest_;
  std::string_view whole_;
  std::string_view payload_;
  uint32_t number_ = 0;
  WireType type_ = WireType::Varint;
  uint64_t missing_ = 0;
};

/// The text of the current field. An empty field is added to `extra`, because the writer would
/// otherwise drop it.
inline std::string_view text_or_keep(const Fields& fields, std::string& extra) {
  if (fields.text().empty()) extra += fields.whole();
  return fields.text();
}

/// A message being written. Large contents are referred to rather than copied.
class Message {
 public:
  void integer(uint32_t field, int64_t value);
  void real(uint32_t field, float value);
  void text(uint32_t field, std::string_view value);
  /// Leaves the field out if `value` is empty.
  void optional_text(uint32_t field, std::string_view value);
  void bytes(uint32_t field, Bytes value);
  void message(uint32_t field, Message&& inner);
  /// Adds fields that are already encoded.
  void encoded(std::string_view fields) { tail_ += fields; }
  /// Like encoded(), but skips fields whose number this message already has, since they would
  /// override its values.
  void encoded_if_new(std::string_view fields);

  uint64_t size() const { return pieces_size_ + tail_.size(); }
  void write(ByteSink sink) const;
  std::string str() const;

 private:
  void header(uint32_t field, WireType type);
  void append(Bytes piece);

  // The content is the pieces and then the tail.
  std::vector<Bytes> pieces_;
  uint64_t pieces_size_ = 0;
  std::string tail_;
  /// A bit for each number below 64 that has been written.
  uint64_t numbers_ = 0;
};

}  // namespace ferrule::onnx
