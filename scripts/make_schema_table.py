"""Prints src/ops/schema_table.h from the schemas of the installed onnx package."""

import textwrap
from types import SimpleNamespace
from typing import Any

import onnx

# ONNX's number for "any number of them".
VARIADIC = 2**31 - 1
ML = "ai.onnx.ml"
# The experimental operators that ONNX has dropped: the most inputs, and the attributes.
DROPPED = {
    "Affine": (1, "alpha beta"),
    "Crop": (1, "border scale"),
    "DynamicSlice": (4, ""),
    "ImageScaler": (1, "bias scale"),
    "ParametricSoftplus": (1, "alpha beta"),
    "Scale": (1, "scale"),
    "ScaledTanh": (1, "alpha beta"),
}


def rows() -> list[str]:
    # No name is in both domains.
    schemas: list[Any] = [
        s for s in onnx.defs.get_all_schemas_with_history() if s.domain in ("", ML)
    ]
    schemas += [
        SimpleNamespace(
            name=name, since_version=1, max_input=inputs, max_output=1, attributes=names.split()
        )
        for name, (inputs, names) in DROPPED.items()
    ]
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
