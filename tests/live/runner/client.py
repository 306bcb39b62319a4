"""Calls the local GitHub, through the proxy that the environment names."""

import http.client
import json
import ssl
import urllib.error
import urllib.request

from console import say


class Refused(Exception):
    def __init__(self, status, message):
        super().__init__(f"GitHub answered {status}: {message}")
        self.status = status


class Client:
    def __init__(self, server, token):
        self._base = f"{server.rstrip('/')}/_runner"
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        # One context for all calls, because loading the CA certificates is slow.
        self._opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=ssl.create_default_context()))

    def fetch(self, path, body=None):
        """The answer's bytes. Raises `Refused` for GitHub's own refusal, and OSError for what may pass."""
        data = None if body is None else json.dumps(body).encode()
        try:
            with self._opener.open(urllib.request.Request(f"{self._base}/{path}", data, self._headers), None, 10) as r:
                return r.read()
        except urllib.error.HTTPError as error:
            if error.code < 500 and error.headers.get_content_type() == "application/json":
                raise Refused(error.code, json.load(error)["message"]) from None
            raise
        except http.client.HTTPException as error:
            raise OSError(repr(error)) from error

    def call(self, path, body=None):
        return json.loads(self.fetch(path, body))

    def call_until(self, stop, path, body):
        """Tries until GitHub answers. Returns None if the runner is told to stop first."""
        while not stop.received:
            try:
                return self.call(path, body)
            except OSError as error:
                say(f"Cannot reach {self._base}, trying again: {error}")
                stop.wait(2)
        return None
