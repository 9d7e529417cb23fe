"""An OpenAI-compatible embeddings endpoint on loopback, whose model knows a few synonyms."""

import contextlib
import json
import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SYNONYMS = {"automobile": "car", "physician": "doctor", "feline": "cat"}


class Endpoint(ThreadingHTTPServer):
    """Set `fault` to a function of the texts that may return (status, body)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.dimensions = 200
        self.fault = lambda texts: None
        self.requests = []
        self.open = threading.Event()  # answers wait for it
        self.open.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def vector(self, model, text):
        numbers = [0.0] * self.dimensions
        for word in re.findall(r"\w+", text.lower()):
            numbers[zlib.crc32(f"{model} {SYNONYMS.get(word, word)}".encode()) % len(numbers)] += 1
        return numbers

    def answer(self, model, texts):
        data = [{"index": i, "embedding": self.vector(model, t)} for i, t in enumerate(texts)]
        return 200, {"object": "list", "data": data[::-1]}

    def texts(self):
        return [text for request in self.requests for text in request["input"]]

    def close(self):
        self.open.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server = self.server
        server.requests.append({**asked, "path": self.path, "key": self.headers["Authorization"]})
        server.open.wait()
        texts = asked["input"]
        status, body = server.fault(texts) or server.answer(asked.get("model"), texts)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
