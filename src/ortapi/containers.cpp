// Sequences and maps. Their parts are copied, going in and coming out.
#include <numeric>

#include "base/tensors.h"
#include "ortapi/allocators.h"
#include "ortapi/table.h"
#include "ortapi/values.h"

namespace ferrule::ortapi {
namespace {

template <class Key>
std::vector<int64_t> sorted_positions(const Tensor& tensor) {
  const Key* keys = tensor.data<Key>();
  std::vector<int64_t> order(tensor.size());
  std::iota(order.begin(), order.end(), 0);
  const auto key_at = [&](int64_t position) -> const Key& { return keys[position]; };
  std::ranges::stable_sort(order, {}, key_at);
  order.erase(std::ranges::unique(order, {}, key_at).begin(), order.end());
  return order;
}

/// Programs rely on std::map's order: keys ascend, and of equal keys the first is kept.
std::vector<int64_t> map_order(const Tensor& keys) {
  if (keys.type() == DataType::String) return sorted_positions<std::string>(keys);
  if (keys.type() == DataType::Int64) return sorted_positions<int64_t>(keys);
  refuse(OrtErrorCode::Fail, "the keys of a map are {}. Use int64 or strings", keys.type());
}

Tensor reordered(const Tensor& from, const std::vector<int64_t>& order) {
  Tensor to = uninitialized(from.type(), {static_cast<int64_t>(order.size())});
  for (size_t i = 0; i < order.size(); ++i) copy_elements(from, order[i], to, i, 1);
  return to;
}

Value copy_on_host(const OrtValue& value) {
  if (!value.content.is_tensor()) return value.content;  // Nothing can change it.
  return copy_with(allocator_for({}), value.tensor(), value.place.gpu_id()).content;
}

Value make_map(std::span<const OrtValue* const> parts) {
  if (parts.size() != 2) {
    refuse(OrtErrorCode::Fail, "a map is made of 2 tensors, its keys and its values, not of {}",
           parts.size());
  }
  const Tensor keys = copy_on_host(*parts[0]).tensor();
  const Tensor values = copy_on_host(*parts[1]).tensor();
  if (keys.rank() > 1 || values.rank() > 1 || keys.size() != values.size()) {
    refuse(OrtErrorCode::Fail, "the keys are {} and the values {}. Give two lists of one length",
           keys.shape(), values.shape());
  }
  const std::vector<int64_t> order = map_order(keys);
  return Value::map(reordered(keys, order), reordered(values, order));
}

bool are_alike(const Value& a, const Value& b) {
  if (a.kind() != b.kind()) return false;
  if (a.is_tensor()) return a.tensor().type() == b.tensor().type();
  return a.kind() == Value::Kind::Map && are_alike(a.keys(), b.keys()) &&
         are_alike(a.values(), b.values());
}

Value make_sequence(std::span<const OrtValue* const> parts) {
  if (parts.empty())
    refuse(OrtErrorCode::Fail, "a sequence takes its type from its items. Give one");
  std::vector<Value> items;
  for (const OrtValue* part : parts) {
    if (!are_alike(part->content, parts[0]->content)) {
      refuse(
          OrtErrorCode::Fail,
          "item {} does not fit the sequence. Give only tensors of one type, or only maps of one",
          items.size());
    }
    items.push_back(copy_on_host(*part));
  }
  return Value::sequence(std::move(items));
}

size_t part_count(const Value& value) {
  if (value.kind() == Value::Kind::Sequence) return value.items().size();
  if (value.kind() == Value::Kind::Map) return 2;
  refuse(OrtErrorCode::Fail, "the value is neither a sequence nor a map. Ask GetValueType first");
}

OrtValue part_of(const Value& whole, int index, OrtAllocator& allocator) {
  const size_t count = part_count(whole);
  if (index < 0 || static_cast<size_t>(index) >= count) {
    refuse(OrtErrorCode::Fail, "there is no part {} in a value of {}", index, count);
  }
  const Value part =
      whole.kind() == Value::Kind::Map
          ? reordered(index == 0 ? whole.keys() : whole.values(), map_order(whole.keys()))
          : whole.items()[index];
  return part.is_tensor() ? copy_with(allocator, part.tensor(), std::nullopt) : OrtValue{part};
}

}  // namespace

void fill_container_slots(OrtApi& api) {
  api.CreateValue = [](const OrtValue* const* first, size_t count, ONNXType type, OrtValue*& out) {
    const auto parts = full_array_of(first, count, "parts");
    if (type != ONNXType::Sequence && type != ONNXType::Map) {
      refuse(OrtErrorCode::Fail, "only a sequence or a map is made of other values");
    }
    out = new OrtValue{type == ONNXType::Map ? make_map(parts) : make_sequence(parts)};
  };
  api.GetValueCount = [](const OrtValue& value, size_t& out) { out = part_count(value.content); };
  api.GetValue = [](const OrtValue& value, int index, OrtAllocator* allocator, OrtValue*& out) {
    out = new OrtValue(
        part_of(value.content, index, allocator == nullptr ? allocator_for({}) : *allocator));
  };
}

}  // namespace ferrule::ortapi
