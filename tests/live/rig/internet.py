"""The internet as the live tests see it: every public name leads to one server, which knows a few of them."""

import socket
import socketserver
import ssl
import threading
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatch
from functools import cache

import trustme
from werkzeug.exceptions import NotFound
from werkzeug.serving import WSGIRequestHandler, make_server

from tests.live.rig.machine import INTERNET, SCRATCH

PROXY = "http://proxy.example.com:3128"


class Internet:
    def __init__(self):
        self._ca = trustme.CA()
        self.authority = SCRATCH / "internet.crt"
        self._ca.cert_pem.write_to_path(self.authority)
        self.sites = {}
        """A WSGI application for each pattern of host names. The first that matches answers."""
        self.proxied = []
        """The `host:port` of each request to the proxy."""

    @contextmanager
    def serve(self):
        class Quiet(WSGIRequestHandler):
            def log(self, *_):
                pass

        @cache
        def context_for(host):
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._ca.issue_cert(host).configure_cert(context)
            return context

        tls = context_for(INTERNET)
        tls.sni_callback = lambda connection, host, _: setattr(connection, "context", context_for(host or INTERNET))
        web = make_server(INTERNET, 443, self._dispatch, threaded=True, request_handler=Quiet)
        web.socket, web.ssl_context = tls.wrap_socket(web.socket, True, do_handshake_on_connect=False), tls
        proxy = _Proxy((INTERNET, int(PROXY.rpartition(":")[2])), _Tunnel)
        proxy.requests = self.proxied
        with ExitStack() as cleanup:
            for server in (web, proxy):
                server.handle_error = lambda *_: None  # Pods vanish in the middle of requests.
                threading.Thread(target=server.serve_forever, daemon=True).start()
                cleanup.callback(server.server_close)
                cleanup.callback(server.shutdown)
            yield self

    def _dispatch(self, environ, start_response):
        found = (site for pattern, site in list(self.sites.items()) if fnmatch(environ["HTTP_HOST"], pattern))
        return next(found, NotFound())(environ, start_response)


class _Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True


class _Tunnel(socketserver.StreamRequestHandler):
    """A company's proxy: it reaches the internet, and nothing inside the cluster."""

    def handle(self):
        method, target, _ = self.rfile.readline().decode().split()
        while self.rfile.readline().strip():
            pass
        self.server.requests.append(target)
        if method != "CONNECT" or socket.gethostbyname(target.rpartition(":")[0]) != INTERNET:
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            return
        with socket.create_connection((INTERNET, 443)) as server:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=_pass_on, args=(self.connection, server), daemon=True).start()
            _pass_on(server, self.connection)


def _pass_on(source, target):
    with suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
