"""An OpenAI-compatible embeddings endpoint on loopback, which knows a few synonyms."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MEANINGS = [{"refund", "money"}, {"holiday", "vacation"}, {"bicycle", "bike"}]


class Endpoint(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.texts = []
        self.status = 200
        self.retry_after = None
        self.refusal = lambda texts: None
        """May give a status and a message."""
        self.before_answer = lambda: None
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def toml(self, name="small"):
        return f'[embeddings]\nbase_url = "http://127.0.0.1:{self.server_port}/v1"\nname = "{name}"\n'


def _vector(text, model):
    words = set(re.findall(r"\w+", text.lower()))
    vector = [float(bool(words & meaning)) for meaning in MEANINGS] + [0.1]
    return vector if model == "small" else [0.0, *reversed(vector)]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.before_answer()
        is_valid = self.path == "/v1/embeddings" and 0 < len(asked["input"]) <= 2048 and all(asked["input"])
        status, message = self.server.refusal(asked["input"]) or (self.server.status if is_valid else 400, "")
        self.server.texts += asked["input"] if status == 200 else []
        data = [
            {"index": at, "embedding": _vector(text, asked["model"])}
            for at, text in enumerate(asked["input"])
        ]
        self.send_response(status)
        if self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()
        answer = {"data": data[::-1]} if status == 200 else {"error": {"message": message}}
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass
