#include "ops/ml/vocabulary.h"

#include <bit>
#include <cmath>

#include "base/convert.h"

namespace ferrule::ops {
namespace {

int64_t bits_of_key(double number) {
  return number == 0 ? 0 : std::bit_cast<int64_t>(std::isnan(number) ? double{NAN} : number);
}

}  // namespace

Vocabulary::Vocabulary(const Tensor& keys) : type_(keys.type()), size_(keys.size()) {
  for (int64_t i = 0; i < size_; ++i) {
    if (type_ == DataType::String) {
      strings_[keys.data<std::string>()[i]] = i;
    } else {
      numbers_[is_floating(type_) ? bits_of_key(element_as<double>(keys, i))
                                  : element_as<int64_t>(keys, i)] = i;
    }
  }
}

void Vocabulary::check(DataType type) const {
  const bool is_number = is_floating(type) || is_integer(type);
  require(type == DataType::Undefined || (type_ == DataType::String ? type == type_ : is_number),
          "its keys are of {}, but its input is of {}", type_, type);
}

const int64_t* Vocabulary::find(const Tensor& x, Call& call) const {
  const auto position = [](const auto& map, const auto& key) {
    const auto found = map.find(key);
    return found == map.end() ? kAbsent : found->second;
  };
  auto* positions = call.scratch<int64_t>(x.size());
  if (type_ == DataType::String) {
    const auto* texts = x.data<std::string>();
    for (int64_t i = 0; i < x.size(); ++i) positions[i] = position(strings_, texts[i]);
  } else if (is_floating(type_) || is_floating(x.type())) {
    auto* reals = call.scratch<double>(x.size());
    convert(x.raw_data(), x.type(), reals, DataType::Float64, x.size());
    for (int64_t i = 0; i < x.size(); ++i) {
      positions[i] = is_floating(type_) ? position(numbers_, bits_of_key(reals[i]))
                     : std::abs(reals[i]) < 0x1p63
                         ? position(numbers_, truncated<int64_t>(reals[i]))
                         : kAbsent;
    }
  } else {
    convert(x.raw_data(), x.type(), positions, DataType::Int64, x.size());
    for (int64_t i = 0; i < x.size(); ++i) positions[i] = position(numbers_, positions[i]);
  }
  return positions;
}

}  // namespace ferrule::ops
