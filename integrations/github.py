"""Tells people on GitHub what quantgate found, through the program gh.

issues HISTORY    opens, updates or closes one issue for each event of that JSON report
comment PR FILE   puts the file in a comment on the pull request, or in the one made before
next HISTORY      prints the newest run, and the seed that an open event needs searched again
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

LABEL = "quantgate"
REPOSITORY = "repos/{owner}/{repo}"
MOST_NEW_ISSUES = 10


def gh(*words: str, text: str = "") -> str:
    done = subprocess.run(["gh", *words], input=text, stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout


def comment(pull: str, mark: str, text: str) -> None:
    body = f"{mark}\n{text}"
    for old in json.loads(gh("pr", "view", pull, "--json", "comments"))["comments"]:
        if old["viewerDidAuthor"] and old["body"].startswith(mark):
            place = f"{REPOSITORY}/issues/comments/{old['url'].rpartition('-')[2]}"
            gh("api", "--method", "PATCH", place, "--field", "body=@-", text=body)
            return
    gh("pr", "comment", pull, "--body-file", "-", text=body)


def publish_site() -> str:
    """Its address, or nothing. A workflow's own push does not make GitHub Pages build it."""
    try:
        gh("api", "--method", "POST", f"{REPOSITORY}/pages/builds")
        return str(json.loads(gh("api", f"{REPOSITORY}/pages"))["html_url"]).rstrip("/")
    except subprocess.CalledProcessError:
        print("the site is not served; choose its branch under Settings, Pages", file=sys.stderr)
        return ""


def update_issue(event: dict[str, Any], issue: dict[str, Any] | None, mark: str, text: str) -> bool:
    """Returns whether its text is new."""
    body = f"{mark}\n{text}"
    words = ["--title", event["text"][:200], "--body-file", "-"]
    if issue is None:
        gh("issue", "create", "--label", LABEL, *words, text=body)
        return True
    number, outdated = str(issue["number"]), issue["body"].split() != body.split()
    if outdated:
        gh("issue", "edit", number, *words, text=body)
    if event["state"] == "open" and issue["state"] != "OPEN":
        gh("issue", "reopen", number, "--comment", "This is neither fixed nor accepted.")
    elif event["state"] != "open" and issue["state"] == "OPEN":
        gh("issue", "close", number, "--comment", f"This is {event['state']}.")
    return bool(outdated)


def issues(history: dict[str, Any]) -> None:
    site = publish_site()
    gh("label", "create", LABEL, "--force", "--description", "Found by the nightly gate")
    listing = ["--label", LABEL, "--state", "all", "--limit", "5000", "--json", "number,state,body"]
    known = {
        issue["body"].partition("\n")[0].strip(): issue
        for issue in json.loads(gh("issue", "list", *listing))
    }
    opened = 0
    for event in history["events"]:
        mark = f"<!-- quantgate event {event['id']} -->"
        if mark not in known:
            opened += event["state"] == "open"
            if event["state"] != "open" or opened > MOST_NEW_ISSUES:
                continue
        text = event["markdown"]
        if event["state"] == "open" and os.environ.get("GITHUB_ACTIONS"):
            inputs = f"-f event={event['id']} -f reason=REASON"
            text += f"- Or, from anywhere: `gh workflow run quantgate.yml {inputs}`\n"
        text += f"\n[Its charts and cases]({site}/events/{event['id']}.html)\n" if site else ""
        if update_issue(event, known.get(mark), mark, text) and "commit" in event:
            for pull in json.loads(gh("api", f"{REPOSITORY}/commits/{event['commit']}/pulls")):
                if pull["merged_at"]:
                    comment(
                        str(pull["number"]), mark, f"The nightly gate traced this here:\n\n{text}"
                    )


def read_history(file: str) -> dict[str, Any]:
    history: dict[str, Any] = json.loads(Path(file).read_text(encoding="utf-8"))
    if "events" not in history:
        raise SystemExit(history["error"])
    return history


def main() -> None:
    match sys.argv[1:]:
        case ["issues", file]:
            issues(read_history(file))
        case ["comment", pull, file]:
            comment(pull, "<!-- quantgate compare -->", Path(file).read_text(encoding="utf-8"))
        case ["next", file]:
            history = read_history(file)
            seeds = [e["seed"] for e in history["events"] if e["state"] == "open" and "seed" in e]
            print(history["runs"][-1], seeds[-1] if seeds else "", sep="\n")
        case _:
            raise SystemExit(__doc__)


if __name__ == "__main__":
    main()
