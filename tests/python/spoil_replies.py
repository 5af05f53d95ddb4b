"""Stands before a real server on loopback, and breaks what passes in the way that the path names.

After spoil_replies.py PORT SERVER, /stall/v1/... on that port reaches the server's /v1/...
"""

import json
import math
import os
import sys
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

SOUND_REPLIES = 12
asked = Counter()


def spoil_request(ways, request):
    if "cut" in ways:
        request["prompt"] = request["prompt"][-160:]
    if "penalty" in ways:
        request |= {"repeat_penalty": 1.3}
    if "hot" in ways:
        request |= {"temperature": 1, "top_k": 40}
    if "narrow" in ways:
        request |= {"top_k": 5}


def spoil_choice(ways, request, choice):
    if "bare" in ways:
        choice["logprobs"] = None
    if "mute" in ways and "中国" in request["prompt"]:
        choice |= {"text": "", "logprobs": None}
    if "babble" in ways:
        choice |= {"text": " zq xj" * 20, "logprobs": None}
    for entry in (choice["logprobs"] or {}).get("content", []):
        top = entry["top_logprobs"]
        if "cold" in ways:
            total = sum(math.exp(one["logprob"] / 0.7) for one in top)
            for one in [entry, *top]:
                one["logprob"] = min(0, one["logprob"] / 0.7 - math.log(total))
        if "positive" in ways:
            top[0]["logprob"] = 3


class Handler(BaseHTTPRequestHandler):
    def send(self, status, body, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        _, name, path = self.path.split("/", 2)
        ways = name.split("+")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = json.loads(body or "{}")
        generates = "max_tokens" in request
        asked[name] += generates
        broken = asked[name] > SOUND_REPLIES and not Path("mended").exists()
        with Path("requests.log").open("a") as log:
            print(self.path, file=log)
        if "redirect" in ways:
            return self.send(
                307, b"", Location=f"http://localhost:{server.server_port}/moved/{path}"
            )
        if "echo" in ways:
            return self.send(401, json.dumps({"error": self.headers["Authorization"]}).encode())
        if "busy" in ways and asked[name] % 9 == 2:
            return self.send(503, b"", Retry_After="0")
        if "picky" in ways and request.get("max_tokens") == 1 and len(request["prompt"]) > 300:
            error = "I dislike the context of " + request["prompt"]
            return self.send(400, json.dumps({"error": error}).encode())
        if broken and "stall" in ways:
            time.sleep(60)
        if broken and "die" in ways:
            os._exit(0)
        if broken and "garble" in ways:
            return self.send(200, b'{"choices": [{"te')
        if generates:
            spoil_request(ways, request)
        url = f"http://{sys.argv[2]}/{path}"
        try:
            reply = build_opener(ProxyHandler({})).open(
                Request(url, json.dumps(request).encode() if body else None)
            )
        except HTTPError as error:
            return self.send(error.code, error.read())
        answer = json.load(reply)
        for choice in answer.get("choices", []):
            spoil_choice(ways, request, choice)
        return self.send(200, json.dumps(answer).encode())

    do_POST = do_GET  # noqa: N815


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
server.serve_forever()
