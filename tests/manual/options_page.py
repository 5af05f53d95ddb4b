"""Prints docs/reference/options.md from the program's own help: options_page.py QUANTGATE."""

import re
import subprocess
import sys


def help_of(*command):
    return subprocess.check_output([sys.argv[1], *command, "--help"], text=True)


def sections(text):
    """By heading, each entry with its continued lines."""
    found = re.findall(r"^(\S[^\n]*):\n((?:  .*\n)+)", text, re.MULTILINE)
    return {heading: re.findall(r"  \S.*\n(?:   .*\n)*", body) for heading, body in found}


top = help_of()
commands = sections(top)["Subcommands"]
print("# Commands and options\n")
print(
    "This page is made from the program's help. `quantgate COMMAND --help` lists the options that"
)
print("one command takes, with examples, and says where an option has another meaning there.\n")
print(f"```\n{''.join(commands)}```\n")
shared, own = {}, {}
for name in (line.split()[0] for line in commands):
    for heading, entries in sections(help_of(name)).items():
        if heading in ("Options", "Positionals"):
            own.setdefault(f"`{name}` alone", {}).update(zip(entries, entries, strict=True))
        elif heading != "Examples":
            group = shared.setdefault(heading, {})
            for entry in entries:
                group.setdefault(entry.split()[0], entry)
pages = [f"## {title}\n\n```\n{''.join(all.values())}```" for title, all in (shared | own).items()]
print("\n\n".join(pages))
