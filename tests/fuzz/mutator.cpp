#include "fuzz/mutator.h"

#include <array>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <random>
#include <vector>

namespace ferrule::fuzz {
namespace {

struct Field {
  uint32_t number;
  protozero::pbf_wire_type type;
  std::string whole;
  /// Of a field that has a length.
  std::string content;
};

/// Empty unless the bytes are a message.
std::vector<Field> fields_of(std::string_view message) try {
  std::vector<Field> fields;
  protozero::pbf_reader reader(message.data(), message.size());
  for (size_t start = 0; reader.next(); start = message.size() - reader.length()) {
    Field& field = fields.emplace_back(Field{reader.tag(), reader.wire_type()});
    if (field.type == protozero::pbf_wire_type::length_delimited) {
      field.content = reader.get_string();
    } else {
      reader.skip();
    }
    field.whole = message.substr(start, message.size() - reader.length() - start);
  }
  return fields;
} catch (const protozero::exception&) {
  return {};
}

class Mutator {
 public:
  Mutator(unsigned seed, MutateBytes mutate_bytes) : random_(seed), mutate_bytes_(mutate_bytes) {}

  std::string changed(std::string_view message, int depth = 0) {
    std::vector<Field> fields = fields_of(message);
    if (fields.empty() || depth > 20 || one_in(30)) return changed_bytes(std::string(message));
    // Half of the time by size, so that the graph is chosen more often than the model's version.
    size_t chosen = random_() % fields.size();
    if (one_in(2)) {
      size_t place = random_() % message.size();
      for (chosen = 0; place >= fields[chosen].whole.size(); ++chosen) {
        place -= fields[chosen].whole.size();
      }
    }
    change(fields[chosen], fields[random_() % fields.size()], depth);
    std::string result;
    for (const Field& field : fields) result += field.whole;
    return result;
  }

 private:
  bool one_in(unsigned count) { return random_() % count == 0; }

  int64_t telling_integer() {
    constexpr std::array<int64_t, 10> kLarge{65,        1000,      1 << 16,   1 << 24,   INT32_MAX,
                                             1LL << 32, 1LL << 55, 1LL << 62, INT64_MAX, INT64_MIN};
    if (!one_in(3)) return static_cast<int64_t>(random_() % (one_in(3) ? 32 : 8)) - 2;
    const int64_t large = kLarge[random_() % kLarge.size()];
    return large != INT64_MIN && one_in(4) ? -large : large;
  }

  float telling_real() {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    constexpr std::array<float, 9> kReals{
        0, -1, 0.5F, 1e-30F, 3e9F, 1e30F, kInfinity, -kInfinity, __builtin_nanf("")};
    return kReals[random_() % kReals.size()];
  }

  template <class T>
  void overwrite(std::string& bytes, T element) {
    std::memcpy(&bytes[random_() % (bytes.size() / sizeof(T)) * sizeof(T)], &element, sizeof(T));
  }

  std::string changed_bytes(std::string bytes) {
    if (!bytes.empty() && bytes.size() % 8 == 0 && one_in(2)) {
      overwrite(bytes, telling_integer());
    } else if (!bytes.empty() && bytes.size() % 4 == 0 && one_in(2)) {
      overwrite(bytes, telling_real());
    } else {
      const size_t size = bytes.size();
      bytes.resize(size + 16);
      bytes.resize(mutate_bytes_(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
    }
    return bytes;
  }

  void change(Field& field, const Field& other, int depth) {
    std::string encoded;
    protozero::pbf_writer writer(encoded);
    if (one_in(12)) {
      if (one_in(2)) encoded = field.whole + (one_in(2) ? field.whole : other.whole);
    } else if (field.type == protozero::pbf_wire_type::length_delimited) {
      writer.add_string(field.number, changed(field.content, depth + 1));
    } else if (field.type == protozero::pbf_wire_type::fixed32) {
      writer.add_float(field.number, telling_real());
    } else {
      writer.add_int64(field.number, telling_integer());
    }
    field.whole = encoded;
  }

  std::minstd_rand random_;
  MutateBytes mutate_bytes_;
};

}  // namespace

std::string mutate_message(std::string_view message, unsigned seed, MutateBytes mutate_bytes) {
  return Mutator(seed, mutate_bytes).changed(message);
}

}  // namespace ferrule::fuzz
