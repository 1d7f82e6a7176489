"""A chat in the terminal: python -m ferrule.text FOLDER."""

import argparse
import io
import re
import sys
import time
from collections.abc import Iterator

from ferrule import Error
from ferrule.text import Generation, Model, load

# What a model writes must not move the cursor or retitle the window.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m ferrule.text",
        description="Chat with a language model. One without a chat template continues each line.",
        epilog="Ctrl-C stops an answer, /reset forgets the conversation, and Ctrl-D leaves.",
    )
    add = parser.add_argument
    add("folder", help="made by onnxruntime-genai's model builder or by optimum")
    add("--system", metavar="TEXT", help="the system message")
    add("--max-tokens", type=int, default=512, metavar="N", help="of each answer (default: 512)")
    add("--temperature", type=float, metavar="T", help="sample with it (default: greedy)")
    add("--top-k", type=int, metavar="K", help="sample from this many tokens")
    add("--top-p", type=float, metavar="P", help="sample from this much probability")
    add("--repetition-penalty", type=float, metavar="R", help="above 1, repeat less")
    add("--seed", type=int, metavar="N", help="make sampling repeatable")
    add("--threads", type=int, default=0, metavar="N", help="(default: one for each core)")
    add("--device", metavar="NAME", help="cpu, cuda or webgpu")
    add("--precision", metavar="NAME", help="as for ferrule build")
    add("--variant", metavar="NAME", help="q4 takes model_q4.onnx")
    return parser.parse_args()


def typed_lines() -> Iterator[str]:
    if not isinstance(sys.stdin, io.TextIOWrapper):
        raise Error("there is no standard input to read messages from")
    # A line that is not UTF-8 is then refused by the tokenizer, and the next is read.
    sys.stdin.reconfigure(errors="surrogateescape")
    while True:
        try:
            line = input("> " if sys.stdin.isatty() else "")
        except EOFError:
            return
        if line.strip():
            yield line


def show(generation: Generation) -> str:
    """Prints an answer as it comes, and then its speed."""
    pieces, times = [], [time.perf_counter()]
    try:
        for token in generation:
            times.append(time.perf_counter())
            pieces.append(token.text)
            print(_CONTROLS.sub("", token.text), end="", flush=True)
    except KeyboardInterrupt:
        generation.close()
    print(flush=True)
    report = f"{len(pieces)} token{'' if len(pieces) == 1 else 's'}"
    if len(pieces) > 1:
        report += f", {(len(pieces) - 1) / (times[-1] - times[1]):.1f} tokens a second"
    if pieces:
        report += f"; the first after {1000 * (times[1] - times[0]):.0f} ms"
    if generation.endings[0] in ("max_tokens", "context_length"):
        report += f"; cut off at {generation.endings[0]}"
    print(f"[{report}]", file=sys.stderr)
    return "".join(pieces)


def converse(model: Model, arguments: argparse.Namespace) -> bool:
    """Returns whether every line was answered."""
    names = ("max_tokens", "temperature", "top_k", "top_p", "repetition_penalty", "seed")
    options = {name: getattr(arguments, name) for name in names}
    opening = [{"role": "system", "content": arguments.system}] if arguments.system else []
    messages, has_failed = opening, False
    for line in typed_lines():
        if line.strip() == "/reset":
            messages = opening
            continue
        asked = [*messages, {"role": "user", "content": line}]
        try:
            if model.has_chat_template or opening:
                answer = show(model.chat(asked, **options))
                messages = [*asked, {"role": "assistant", "content": answer}]
            else:
                show(model.generate(line, **options))
        except Error as error:
            has_failed = True
            hint = ", or type /reset" if error.kind == "limit" and messages != opening else ""
            print(f"error: {error}{hint}", file=sys.stderr)
    return not has_failed


def main() -> int:
    arguments = parse_arguments()
    try:
        model = load(
            arguments.folder,
            threads=arguments.threads,
            device=arguments.device,
            precision=arguments.precision,
            variant=arguments.variant,
        )
        return 0 if converse(model, arguments) or sys.stdin.isatty() else 1
    except (Error, TypeError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 141


if __name__ == "__main__":
    sys.exit(main())
