#include "backends/webgpu/accessors.h"

#include <bit>

#include "backends/gpu/placement.h"

namespace ferrule::webgpu {
namespace {

/// How elements lie in an array of words.
struct Encoding {
  std::string_view word;
  /// The logarithm of the elements in a word.
  int shift;
  /// Element `i` from its word `w`; or for an operand that is written, the word from the value `v`.
  std::string text;
  /// Set if `text` gives only the element's own bits, and other threads write the rest of the word.
  bool is_shared = false;
};

Encoding encoding_of_halves(const Operand& operand, bool is_bf16, bool has_f16) {
  const std::string_view kind = is_bf16 ? "bf16" : "f16";
  if (operand.is_wide) {
    return {"vec2u", 2,
            fill(operand.is_written
                     ? "vec2u(to_$0(v.x) | (to_$0(v.y) << 16u), to_$0(v.z) | (to_$0(v.w) << 16u))"
                     : "vec4f(from_$0(w.x), from_$0(w.y))",
                 {kind})};
  }
  if (!operand.is_written) return {"u32", 1, fill("from_$0(w >> ((i & 1u) * 16u)).x", {kind})};
  if (has_f16 && !is_bf16) return {"f16", 0, "f16(from_f16(to_f16(v)).x)"};
  return {"atomic<u32>", 1, fill("to_$0(v)", {kind}), true};
}

Encoding encoding_of(const Operand& operand, DataType type, bool has_f16) {
  const bool writes = operand.is_written;
  switch (type) {
    case DataType::Float32:
      return {operand.is_wide ? "vec4f" : "f32", operand.is_wide ? 2 : 0, writes ? "v" : "w"};
    case DataType::Float16:
    case DataType::BFloat16:
      return encoding_of_halves(operand, type == DataType::BFloat16, has_f16);
    case DataType::Int64:
      return {"vec2u", 0, writes ? "v" : "w"};
    case DataType::Int32:
      return {"u32", 0, writes ? "v.x" : "vec2u(w, 0u - (w >> 31u))"};
    default:
      if (!writes) return {"u32", 2, "vec2u((w >> ((i & 3u) * 8u)) & 255u, 0u)"};
      return {"atomic<u32>", 2, type == DataType::Bool ? "min(v.x | v.y, 1u)" : "v.x", true};
  }
}

/// Runs `statement` with word `at` of the operand in place of `$0`.
std::string on_word(const Operand& operand, size_t chunks, int words_shift,
                    std::string_view statement) {
  if (chunks == 1) return fill(statement, {operand.name + "_0[at]"});
  std::string text = fill("switch (at >> $0u) {\n", {std::to_string(words_shift)});
  for (size_t chunk = 0; chunk < chunks; ++chunk) {
    const std::string number = std::to_string(chunk);
    const std::string word =
        fill("$0_$1[at & $2u]", {operand.name, number, std::to_string((1U << words_shift) - 1)});
    text += fill("$0: { $1 }\n",
                 {chunk == 0 ? "default" : "case " + number + "u", fill(statement, {word})});
  }
  return text + "}";
}

}  // namespace

std::string accessors(const Operand& operand, const BoundOperand& bound,
                      const Kernel::Target& target, size_t binding) {
  const Encoding encoding = encoding_of(operand, bound.type, target.has_f16);
  std::string text;
  for (size_t chunk = 0; chunk < bound.chunks; ++chunk) {
    text += fill("@group(0) @binding($0) var<storage, $1> $2_$3: array<$4>;\n",
                 {std::to_string(binding + chunk), operand.is_written ? "read_write" : "read",
                  operand.name, std::to_string(chunk), encoding.word});
  }
  const size_t bytes = element_size(bound.type);
  const int words_shift = target.chunk_shift - encoding.shift - std::countr_zero(bytes);
  const std::string_view value = !gpu::is_device_float(bound.type) ? "vec2u"
                                 : operand.is_wide                 ? "vec4f"
                                                                   : "f32";
  const std::string locate = fill(
      "let i = index$0; let at = i >> $1u;",
      {bound.start == 0 ? "" : " + p." + operand.name + "_start", std::to_string(encoding.shift)});
  if (!operand.is_written) {
    return text +
           fill(
               "fn $0_word(at: u32) -> $1 { var w: $1; $2 return w; }\n"
               "fn $0(index: u32) -> $3 { $4 let w = $0_word(at); return $5; }\n"
               "fn $0_if(is_inside: bool, i: u32) -> $3 {\n"
               "  return select($3(), $0(select(0u, i, is_inside)), is_inside);\n}\n",
               {operand.name, encoding.word, on_word(operand, bound.chunks, words_shift, "w = $0;"),
                value, locate, encoding.text});
  }
  // No other thread changes this element's bits, so one XOR sets them.
  const std::string share =
      fill("let shift = (i * $0u) & 31u; let mask = ((1u << $0u) - 1u) << shift;",
           {std::to_string(8 * bytes)});
  const std::string_view store =
      encoding.is_shared ? "atomicXor(&$0, (atomicLoad(&$0) ^ (w << shift)) & mask);" : "$0 = w;";
  return text + fill("fn store_$0(index: u32, v: $1) { $2 let w = $3; $4 $5 }\n",
                     {operand.name, value, locate, encoding.text, encoding.is_shared ? share : "",
                      on_word(operand, bound.chunks, words_shift, store)});
}

}  // namespace ferrule::webgpu
