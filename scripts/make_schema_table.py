"""Prints src/ops/schema_table.h from the schemas of the installed onnx package."""

import textwrap

import onnx

# ONNX's number for "any number of them".
VARIADIC = 2**31 - 1
ML = "ai.onnx.ml"


def rows() -> list[str]:
    # No name is in both domains.
    schemas = [s for s in onnx.defs.get_all_schemas_with_history() if s.domain in ("", ML)]
    result = []
    previous = None
    for schema in sorted(schemas, key=lambda s: (s.name, s.since_version)):
        most = ", ".join(
            "kAny" if n == VARIADIC else str(n) for n in (schema.max_input, schema.max_output)
        )
        entry = (schema.name, most, " ".join(sorted(schema.attributes)))
        if entry != previous:
            lines = textwrap.wrap(entry[2], 60, drop_whitespace=False) or [""]
            names = "\n        ".join(f'"{line}"' for line in lines)
            result.append(f'    {{"{schema.name}", {schema.since_version}, {most}, {names}}},')
        previous = entry
    return result


def render() -> str:
    table = "\n".join(rows())
    return f"""\
// The inputs, outputs and attributes of each of ONNX's operators, by opset.
// Made by scripts/make_schema_table.py; do not edit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ferrule::ops {{

/// A schema holds from its opset until that of the operator's next one.
struct Schema {{
  std::string_view op_type;
  int opset;
  size_t most_inputs;
  size_t most_outputs;
  std::string_view attributes;  ///< With a space between names.
}};

constexpr size_t kAny = SIZE_MAX;

// clang-format off
/// Sorted by operator and opset.
constexpr Schema kSchemas[] = {{
{table}
}};
// clang-format on

}}  // namespace ferrule::ops"""


if __name__ == "__main__":
    print(render())
