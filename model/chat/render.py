"""Writes conversations through a chat template, with the settings that transformers gives Jinja.

Standard input has the template, of the given length, and then a conversation on each line. Each
line of output has a conversation's text, the byte ranges of the assistant's turns in it, the
prompt for its last turn, the messages before its first, and how many turns have tool calls that
the template does not write. One that is marked as "served" gets today's date, and thinking on.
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
MARK = "\ue000answer\ue000"
# A template may print the date, and a score must not change with it.
TODAY = datetime(2026, 1, 1)
SERVED = {"enable_thinking": True, "strftime_now": datetime.now().strftime}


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


def with_arguments(call: Message) -> Message:
    """OpenAI's protocol has them as text, and templates expect an object."""
    function = call.get("function", {})
    if isinstance(function.get("arguments"), str):
        return call | {"function": function | {"arguments": json.loads(function["arguments"])}}
    return call


def messages_of(chat: dict[str, Any]) -> list[Message]:
    messages = []
    for turn in chat["messages"]:
        role = (turn["role"] if "role" in turn else turn["from"]).lower()
        content = turn.get("content", turn.get("value")) or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content)
        message = turn | {"role": SHAREGPT_ROLES.get(role, role), "content": content}
        if calls := message.pop("tool_calls", None):
            message["tool_calls"] = [with_arguments(call) for call in calls]
        messages.append(message)
    return messages


def shared(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))


def written(messages: list[Message], render: Callable[[list[Message], bool], str]) -> Message:
    text = render(messages, False)
    answers = []
    prompt = opening = ""
    end = lost_calls = 0
    for number, message in enumerate(messages):
        content = message["content"].strip()
        calls = message.get("tool_calls")
        if message["role"] != "assistant" or not (content or calls) or number == 0:
            continue
        # A short answer could be found in its own header, so a mark shows where that ends.
        earlier, later = messages[:number], messages[number + 1 :]
        prompt = render(earlier, True)
        opening = opening or json.dumps([{k: m[k] for k in ("role", "content")} for m in earlier])
        marked = message | {"content": MARK}
        head = render([*earlier, marked, *later], False).partition(MARK)[0]
        start = max(
            end, len(head) if text.startswith(head) and head != text else shared(prompt, text)
        )
        if calls:
            # The calls end where what closes a plain turn begins.
            whole = render([*earlier, message], False)
            plain = render([*earlier, {"role": "assistant", "content": MARK}], False)
            name = calls[-1].get("function", calls[-1])["name"]
            closing = shared(plain[::-1], whole[::-1])
            own = whole[shared(plain, whole) : len(whole) - closing]
            if (
                name in own
                and (found := text.find(own, max(end, shared(plain, text) - len(own)))) >= 0
            ):
                end = found + len(own)
                answers.append([len(text[:found].encode()), len(text[:end].encode())])
                continue
            lost_calls += 1
            if not content:
                continue
        # Templates may drop its reasoning.
        for part in content, content.rpartition("</think>")[2].strip():
            if (found := text.find(part, start)) >= 0:
                end = found + len(part)
                answers.append([len(text[:found].encode()), len(text[:end].encode())])
                break
        else:
            refuse(f"the template does not write turn {number + 1} as it is")
    return {
        "text": text,
        "answers": answers,
        "prompt": prompt,
        "opening": opening,
        "lost_calls": lost_calls,
    }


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
                        SERVED if chat.get("served") else {},
                        messages=turns,
                        tools=chat.get("tools"),
                        add_generation_prompt=prompts,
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
