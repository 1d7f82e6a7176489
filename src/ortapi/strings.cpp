// Tensors of strings.
#include "ortapi/table.h"
#include "ortapi/values.h"

namespace ferrule::ortapi {
namespace {

/// V is OrtValue, const or not.
template <class V>
auto strings_of(V& value) {
  auto& tensor = value.tensor();
  if (tensor.type() != DataType::String) {
    refuse(OrtErrorCode::Fail, "the tensor holds {}, not strings. Use GetTensorData",
           tensor.type());
  }
  return std::span(tensor.template data<std::string>(), tensor.size());
}

template <class V>
auto& string_at(V& value, size_t index) {
  const auto strings = strings_of(value);
  require(index < strings.size(), "there is no string {} in a tensor of {}", index, strings.size());
  return strings[index];
}

size_t total_length(std::span<const std::string> strings) {
  size_t length = 0;
  for (const std::string& text : strings) length += text.size();
  return length;
}

char* room_for_text(void* buffer, size_t room, size_t needed) {
  if (room < needed) {
    refuse(OrtErrorCode::Fail, "the buffer has {} bytes. Give one of {}", room, needed);
  }
  return array_of(static_cast<char*>(buffer), needed, "bytes").data();
}

}  // namespace

void fill_string_slots(OrtApi& api) {
  api.FillStringTensor = [](OrtValue& value, const char* const* texts, size_t count) {
    const auto strings = strings_of(value);
    require(count == strings.size(), "the tensor holds {} strings, but {} are given",
            strings.size(), count);
    std::ranges::copy(full_array_of(texts, count, "strings"), strings.begin());
  };
  api.FillStringTensorElement = [](OrtValue& value, std::string_view text, size_t index) {
    string_at(value, index) = text;
  };
  api.GetResizedStringTensorElementBuffer = [](OrtValue& value, size_t index, size_t length,
                                               char*& out) {
    std::string& text = string_at(value, index);
    text.resize(length);
    out = text.data();
  };

  api.GetStringTensorDataLength = [](const OrtValue& value, size_t& out) {
    out = total_length(strings_of(value));
  };
  api.GetStringTensorContent = [](const OrtValue& value, void* buffer, size_t room, size_t* offsets,
                                  size_t count) {
    const auto strings = strings_of(value);
    if (count != strings.size()) {
      refuse(OrtErrorCode::Fail, "there is room for {} offsets. Give one for each of {} strings",
             count, strings.size());
    }
    char* const start = room_for_text(buffer, room, total_length(strings));
    char* next = start;
    for (size_t i = 0; size_t& offset : array_of(offsets, count, "offsets")) {
      offset = next - start;
      next = std::ranges::copy(strings[i++], next).out;
    }
  };
  api.GetStringTensorElementLength = [](const OrtValue& value, size_t index, size_t& out) {
    out = string_at(value, index).size();
  };
  api.GetStringTensorElement = [](const OrtValue& value, size_t room, size_t index, void* buffer) {
    const std::string& text = string_at(value, index);
    std::ranges::copy(text, room_for_text(buffer, room, text.size()));
  };
}

}  // namespace ferrule::ortapi
