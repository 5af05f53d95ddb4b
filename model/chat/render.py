"""Writes conversations through a chat template, with the settings that transformers gives Jinja.

Standard input has the template, of the given length, and then a conversation on each line. Each
line of output has a conversation's text, the byte ranges of the assistant's turns in it, and the
prompt for its last turn.
"""

import json
import os
import resource
import signal
import sys
from collections.abc import Callable
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

Message = dict[str, Any]

REFUSED = 3
MIB = 1 << 20
SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}
# A template may print the date, and a score must not change with it.
TODAY = datetime(2026, 1, 1)


class GenerationBlock(Extension):
    """Marks the assistant's text for trainers, and changes nothing in it."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def messages_of(chat: dict[str, Any]) -> list[Message]:
    messages = []
    for turn in chat["messages"] if "messages" in chat else chat["conversations"]:
        role = (turn["role"] if "role" in turn else turn["from"]).lower()
        content = turn.get("content", turn.get("value")) or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content)
        messages.append(turn | {"role": SHAREGPT_ROLES.get(role, role), "content": content})
    return messages


def written(messages: list[Message], render: Callable[[list[Message], bool], str]) -> Message:
    text = render(messages, False)
    answers = []
    prompt = ""
    end = 0
    for number, message in enumerate(messages):
        content = message["content"].strip()
        if message["role"] != "assistant" or not content or number == 0:
            continue
        # A short answer could be found in the header before it. Templates may drop its reasoning.
        prompt = render(messages[:number], True)
        after = max(end, len(os.path.commonprefix([prompt, text])))
        for part in content, content.rpartition("</think>")[2].strip():
            if (start := text.find(part, after)) >= 0:
                end = start + len(part)
                answers.append([len(text[:start].encode()), len(text[:end].encode())])
                break
        else:
            refuse(f"the template does not write turn {number + 1} as it is")
    return {"text": text, "answers": answers, "prompt": prompt}


def set_limits(size: int) -> None:
    """A template is a stranger's program, whose time and memory the sandbox does not bound."""
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, 5 + 20 * size / MIB)
    most = 512 * MIB + 16 * size
    if not 0 <= resource.getrlimit(resource.RLIMIT_DATA)[0] <= most:
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))


def main(length: int, bos: str, eos: str) -> None:
    source = sys.stdin.buffer.read(length)
    chats = sys.stdin.buffer.read()
    set_limits(len(chats))
    room = 16 * MIB + 200 * len(chats)
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.loopcontrols", GenerationBlock],
    )
    environment.filters["tojson"] = to_json
    environment.globals.update(
        raise_exception=refuse, strftime_now=TODAY.strftime, bos_token=bos, eos_token=eos
    )
    place = "the model's chat template"
    try:
        template = environment.from_string(source.decode())
        for number, line in enumerate(chats.split(b"\n"), 1):
            place = f"line {number}"
            if line.strip():
                chat = json.loads(line)

                def render(turns: list[Message], prompts: bool, chat: Any = chat) -> str:
                    return template.render(
                        messages=turns, tools=chat.get("tools"), add_generation_prompt=prompts
                    )

                result = json.dumps(written(messages_of(chat), render))
                if (room := room - len(result)) < 0:
                    raise MemoryError
                print(result)
    except MemoryError:
        print("the model's chat template passes its limit of memory", file=sys.stderr)
        sys.exit(REFUSED)
    except Exception as error:  # a template can raise anything
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        print(f"{place}: {cause}", file=sys.stderr)
        sys.exit(REFUSED)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3])
