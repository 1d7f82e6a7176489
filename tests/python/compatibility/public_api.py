"""Lists the public surface, a line for each thing that a program can depend on.

Run it to add new lines to public_api.txt. It never takes one out.
"""

import dataclasses
import enum
import importlib
import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from locations import BUILD, ROOT

LIST = Path(__file__).with_name("public_api.txt")
MODULES = ["", ".backend", ".graph", ".ort", ".ray", ".stream"]
# Only Ferrule calls their constructors, which take its inner objects.
MADE_BY_FERRULE = {"Detector", "Engine", "OnnxNode", "OrtValue"}


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def cpp_declarations(header):
    """Each public declaration with its scope. Fields have their positions, as braces use those."""
    text = re.sub(r"//.*|^#.*|FERRULE_API|\[\[\w+\]\]", "", header.read_text(), flags=re.M)
    text = re.sub(r"\b(public|private):", r"\1;", text)
    scopes, statement, depth = [], "", 0
    for character in text:
        words = " ".join(statement.split())
        opened = re.fullmatch(r"(?:template <> )?(namespace|class|struct) ([\w:<>]+).*", words)
        depth += (character in "({") - (character in ")}")
        if character == "{" and depth == 1 and opened:
            scopes.append({"name": opened[2], "is_public": opened[1] != "class", "fields": 0})
            statement, depth = "", 0
        elif depth < 0:
            scopes.pop()
            statement, depth = "", 0
        elif depth > 0 or not (character == ";" or (character == "}" and "(" in words)):
            statement += character
        else:
            statement = ""
            if words in ("public", "private"):
                scopes[-1]["is_public"] = words == "public"
            elif words and not opened and all(scope["is_public"] for scope in scopes):
                scope = "::".join(scope["name"] for scope in scopes)
                yield from cpp_lines(scope, words, scopes[-1])


def cpp_lines(scope, words, state):
    if listed := re.fullmatch(r"enum class (\w+).*?\{(.*)\}", words):
        for number, name in enumerate(filter(None, map(str.strip, listed[2].split(",")))):
            yield f"{scope}::{listed[1]} #{number}: {name}"
    elif "(" in re.sub(r"std::function<.*>", "", words) or words.startswith(("using", "static")):
        # Without a body, or a constructor's initialisers.
        yield f"{scope}: " + re.sub(r"(\)(?: const)?(?: noexcept)?) (: |\{).*", r"\1", words)
    else:
        yield f"{scope} #{state['fields']}: {words}"
        state["fields"] += 1


def parameter_lines(name, function):
    yield f"{name}()"
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name not in ("self", "cls") and not each.name.startswith("_"):
            place = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f"#{position} "
            yield f"{name}({place}{each.replace(annotation=each.empty)})"


def python_lines(name, thing):
    if inspect.isfunction(thing) or inspect.ismethod(thing):
        yield from parameter_lines(name, thing)
        return
    yield name
    if isinstance(thing, enum.EnumMeta):
        yield from (f"{name}.{member}" for member in thing.__members__)
    elif inspect.isclass(thing):
        fields = (
            [f.name for f in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
        )
        own = [vars(base) for base in thing.__mro__ if base.__module__.startswith("ferrule")]
        names = {*fields, *(key for members in own for key in members)}
        if "__init__" in names and not fields:
            names.update(re.findall(r"self\.(\w+) = ", inspect.getsource(thing.__init__)))
        if thing.__name__ in MADE_BY_FERRULE:
            names.remove("__init__")
        for member in names:
            value = getattr(thing, member, None)
            is_special = member.startswith("__") and inspect.isfunction(value) and not fields
            if is_special or not member.startswith("_"):
                yield from python_lines(
                    f"{name}.{member}", None if inspect.isclass(value) else value
                )


def javascript_lines(tsc):
    entries = [ROOT / f"web/src/{name}.ts" for name in ("ferrule", "ort", "paddlejs")]
    return output_of(
        "node", LIST.with_name("list_exports.cjs"), Path(tsc).resolve().parents[1], *entries
    ).splitlines()


def command_lines():
    for name in re.findall(r"^  ([a-z]+)  ", output_of(BUILD / "bin/ferrule", "--help"), re.M):
        for flags in re.findall(
            r"^  (-[\w,-]+)", output_of(BUILD / "bin/ferrule", name, "--help"), re.M
        ):
            yield from (f"ferrule {name} {flag}" for flag in flags.split(","))


def surface(tsc):
    lines = {f"command {line}" for line in command_lines()}
    lines |= {f"javascript {line}" for line in javascript_lines(tsc)}
    for header in ROOT.glob("include/ferrule/*.h"):
        lines |= {f"c++ #include <ferrule/{header.name}>"}
        lines |= {f"c++ {line}" for line in cpp_declarations(header)}
    for module in (importlib.import_module(f"ferrule{name}") for name in MODULES):
        for name in module.__all__:
            found = python_lines(f"{module.__name__}.{name}", getattr(module, name))
            lines |= {f"python {line}" for line in found}
    capi = importlib.import_module("ferrule.ort.capi")
    for module in (capi.onnxruntime_inference_collection, capi.onnxruntime_pybind11_state):
        lines |= {f"python {module.__name__}.{name}" for name in module.__all__}
    for source in ROOT.glob("src/**/*.cpp"):
        names = re.findall(r'getenv\("(FERRULE_\w+)', source.read_text())
        lines |= {f"environment {name}" for name in names}
    return lines


def listed():
    return set(LIST.read_text().splitlines())


if __name__ == "__main__":
    LIST.write_text(
        "".join(f"{line}\n" for line in sorted(listed() | surface(shutil.which("tsc"))))
    )
