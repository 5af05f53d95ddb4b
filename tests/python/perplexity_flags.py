"""Prints each flag that llama-perplexity takes: perplexity_flags.py CHECKOUT"""

import re
import sys
from pathlib import Path

for option in (Path(sys.argv[1]) / "common/arg.cpp").read_text().split("add_opt(common_arg(")[1:]:
    users = re.search(r"set_examples\(\s*\{([^}]*)", option)
    excluded = re.search(r"set_excludes\(\s*\{[^}]*PERPLEXITY|preset_only|s\(mmproj_", option)
    if not excluded and (not users or re.search("COMMON|PERPLEXITY", users[1])):
        names = re.match(r"(\s*\{[^}]*\},)*", option)[0]
        print(*re.findall(r'"(-[^"]*)"', names), sep="\n")
