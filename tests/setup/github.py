"""The local GitHub, with what `setup` uses: the manifest flow and its pages, environments and variables.

The API follows github/rest-api-description, and the flow follows "Registering a GitHub App from a manifest" in
github/docs. Like GitHub, it refuses a manifest's webhook on loopback, and exchanges each code once.
"""

import html
import json
import secrets
import threading
from contextlib import contextmanager
from urllib.parse import urlencode

import flask
import jwt
from werkzeug.serving import make_server

from tests.doctor.loopback import Quiet, refuse
from tests.live.github import APP_ID, INSTALLATION_ID, GitHub, pem

SERVER = "github.example.com"
USERS = {"acme": 1, "octocat": 2, "hubot": 3}
SUBJECT = "repo:acme@1/Runners@42"


class SetupGitHub(GitHub):
    def reset(self):
        super().reset()
        self.manifests, self._codes, self._drafts = [], {}, {}
        self.app_owner, self.is_installed, self.uncovered = "acme", False, set()
        self.hides_users, self.allows_reviewers, self.is_admin = False, True, True
        self.subject = {"use_default": True, "use_immutable_subject": False, "sub_claim_prefix": SUBJECT}
        self.environments, self.variables = {}, {}
        """By name, and by (environment or None, name)."""
        self.writes, self.default_branch = [], "main"
        self.on_answer = lambda _: None
        """Gets `METHOD path` after each request has had its effect, and before the client has the answer."""

    @contextmanager
    def behind(self, proxy):
        server = make_server("127.0.0.1", 0, self.application, threaded=True, request_handler=Quiet)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        proxy.ports |= dict.fromkeys(("github.com", "api.github.com", SERVER), server.port)
        try:
            yield self
        finally:
            server.shutdown()
            server.server_close()

    def _app(self):
        page = f"https://{flask.request.host.removeprefix('api.')}/apps/runners"
        return {"id": int(APP_ID), "slug": "runners", "html_url": page, "owner": {"login": self.app_owner}}

    def _as_app(self):
        try:
            self._claims()
        except jwt.PyJWTError:
            refuse(401, "A JSON web token could not be decoded")

    def _application(self):
        app, request = super()._application(), flask.request

        @app.post("/settings/apps/new", defaults={"owner": "octocat"})
        @app.post("/organizations/<owner>/settings/apps/new")
        def draft(owner):
            manifest = json.loads(request.form["manifest"])
            if "hook_attributes" in manifest or "url" not in manifest or len(manifest["name"]) > 34:
                refuse(422, "Invalid GitHub App configuration")
            self._drafts[name := secrets.token_hex()] = (owner, manifest, request.args["state"])
            button = f'<button id="create">Create {html.escape(manifest["name"])}</button>'
            return f'<form method="post" action="/settings/apps/drafts/{name}">{button}</form>'

        @app.post("/settings/apps/drafts/<name>")
        def create(name):
            self.app_owner, manifest, state = self._drafts.pop(name)
            self.manifests.append(manifest)
            self.permissions, self.is_installed = manifest["default_permissions"], False
            self.key = self._codes[code := secrets.token_hex(20)] = self.add_key()
            self._keys = [self.key]
            return flask.redirect(f"{manifest['redirect_url']}?{urlencode({'code': code, 'state': state})}")

        @app.route("/apps/runners/installations/new", methods=["GET", "POST"])
        def install():
            if request.method == "GET":
                return '<form method="post"><button id="install">Install</button></form>'
            self.is_installed = True
            return '<p id="installed">Installed'

        @app.before_request
        def cover():
            if any(request.path.endswith(f"/repos/{name}/installation") for name in self.uncovered):
                refuse(404, "Not Found")

        @app.after_request
        def tell(response):
            if request.method != "GET" and "/repos/" in request.path:
                self.writes.append(f"{request.method} {request.path}")
            self.on_answer(f"{request.method} {request.path}")
            return response

        return app

    def _api(self):
        api, request = super()._api(), flask.request
        repository = "/repos/acme/Runners"

        @api.post("/app-manifests/<code>/conversions")
        def convert(code):
            if request.headers.get("Authorization"):
                refuse(401, "Bad credentials")
            return self._app() | {"pem": pem(self._codes.pop(code, None) or refuse(404, "Not Found"))}, 201

        @api.get("/app")
        def one_app():
            self._as_app()
            return self._app()

        @api.get("/app/installations")
        def installations():
            self._as_app()
            page = f"{self.url}/organizations/acme/settings/installations/{INSTALLATION_ID}"
            other = {"id": 5, "account": {"login": "other"}, "permissions": self.permissions, "html_url": page}
            own = other | {"id": int(INSTALLATION_ID), "account": {"login": "Acme"}, "suspended_at": self.suspended_at}
            return [other, own] if self.is_installed else [other]

        @api.get("/user", defaults={"login": None})
        @api.get("/users/<login>")
        def user(login):
            if not login or self.hides_users:
                self._may()
            login = login or "octocat"
            number = USERS.get(login) or refuse(404, "Not Found")
            return {"login": login, "id": number, "type": "Organization" if login == "acme" else "User"}

        @api.get("/repos/acme/runners")
        @api.get(repository)
        def own_repository():
            self._may()
            names = {"id": 42, "name": "Runners", "full_name": "acme/Runners", "owner": {"login": "acme", "id": 1}}
            return names | {"default_branch": self.default_branch, "permissions": {"admin": self.is_admin}}

        @api.get(f"{repository}/actions/oidc/customization/sub")
        def subject():
            self._may()
            return self.subject

        @api.route(f"{repository}/environments/<name>", methods=["GET", "PUT"])
        def environment(name):
            self._may()
            if request.method == "PUT":
                is_refused = request.json.get("reviewers") and not self.allows_reviewers
                self.environments[name] = {"branches": []} | ({} if is_refused else request.json)
                if is_refused:  # GitHub has created the environment by then.
                    refuse(422, "Please ensure the billing plan supports the required reviewers protection rule.")
            found = self.environments.get(name) or refuse(404, "Not Found")
            kinds = {"reviewers": "required_reviewers", "wait_timer": "wait_timer"}
            rules = [{"type": kind, key: found[key]} for key, kind in kinds.items() if found.get(key)]
            return {"protection_rules": rules, "deployment_branch_policy": found.get("deployment_branch_policy")}

        @api.route(f"{repository}/environments/<name>/deployment-branch-policies", methods=["GET", "POST"])
        def branches(name):
            self._may()
            found = self.environments[name]
            if not found.get("deployment_branch_policy", {}).get("custom_branch_policies"):
                refuse(404, "Not Found")
            found["branches"] += [request.json["name"]] if request.method == "POST" else []
            return {"total_count": len(found["branches"])}

        @api.post(f"{repository}/actions/variables", defaults={"place": None})
        @api.post(f"{repository}/environments/<place>/variables")
        def new_variable(place):
            self._may()
            if place and place not in self.environments:
                refuse(404, "Not Found")
            if (place, request.json["name"]) in self.variables:
                refuse(409, "Already exists")
            self.variables[place, request.json["name"]] = request.json["value"]
            return {}, 201

        @api.route(f"{repository}/actions/variables/<name>", methods=["GET", "PATCH"], defaults={"place": None})
        @api.route(f"{repository}/environments/<place>/variables/<name>", methods=["GET", "PATCH"])
        def variable(place, name):
            self._may()
            if (place, name) not in self.variables:
                refuse(404, "Not Found")
            if request.method == "GET":
                return {"name": name, "value": self.variables[place, name]}
            self.variables[place, name] = request.json["value"]
            return "", 204

        return api
