"""Drives the real Pulumi engine over one stack, against the sandbox's servers."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import grpc
import yaml

from eks_runners.errors import UserError
from eks_runners.sandbox.fake_github import FakeGitHub
from eks_runners.sandbox.project_copy import StackCopy, copy_project, seal
from eks_runners.sandbox.providers.aws import AwsProvider
from eks_runners.sandbox.providers.base import LARGE_MESSAGES, Ledger, StandIn, Urn
from eks_runners.sandbox.providers.eks import EksProvider
from eks_runners.sandbox.providers.github import GitHubProvider
from eks_runners.sandbox.providers.kubernetes import KubernetesProvider
from eks_runners.sandbox.servers import ACCOUNT, Servers
from eks_runners.settings import Settings
from eks_runners.settings.aws_config import allowed_accounts
from eks_runners.settings.problems import SettingsError
from eks_runners.spec.stack_file import Project, parse_stack


@dataclass(frozen=True)
class Operation:
    """One step that the engine took on a resource that is not a component."""

    op: str
    """`create`, `update`, `delete`, or the halves of a replacement: `create-replacement` and `delete-replaced`."""
    urn: str
    type: str
    name: str
    started: int
    """The step's place in the event log. `a.finished < b.started` means that `a` was over before `b` began."""
    finished: int | None
    """None if the step failed."""


class PulumiError(UserError):
    """`pulumi` failed. The message is what it reported."""

    def __init__(self, message: str, operations: Sequence[Operation] = ()) -> None:
        super().__init__(message)
        self.operations = list(operations)


class Deployment:
    """One stack with a state of its own, as a context manager. Leaving the block destroys nothing.

        servers.reset()
        with Deployment(servers, Path("stacks/Pulumi.dev.yaml"), charts=charts) as stack:
            stack.up()
            stack.configure({"eks-runners:cluster": {"version": "1.36"}})
            assert [step.op for step in stack.up() if step.type == "aws:eks/cluster:Cluster"] == ["update"]

    `stack` is a stack file, or the map under its `config:` for a stack named `test`. `program` is a project, or the
    source of a `__main__.py`; the default is the standard program. Both are copied. The secrets that the settings need
    are throwaways. `charts` is a folder of `<chart>/<version>/`. Pulumi runs as the IAM role named `role`, in the first
    of `aws:allowedAccountIds`. For `cluster.existing`, the API server takes on its `issuer` and `context`.

    `preview`, `up` and `destroy` pass their arguments on to `pulumi`, as in `up("--policy-pack", folder)`, and raise
    PulumiError when it fails.
    """

    folder: Path
    """The project's copy, where `pulumi` runs."""
    env: dict[str, str]
    """A whole environment for commands in `folder`: the stack is selected, and AWS clients act as the role."""
    account: str
    role_arn: str
    ledger: Ledger
    """Says of each resource whether it was applied, validated or emulated."""
    github: FakeGitHub
    """Holds the runner groups that the stack makes."""

    def __init__(
        self,
        servers: Servers,
        stack: Path | Mapping[str, Any],
        program: Project | str | None = None,
        *,
        charts: Path | None = None,
        role: str = "deployer",
    ) -> None:
        self.servers, self._program, self._charts, self._role = servers, program, charts, role
        self.name = stack.stem.removeprefix("Pulumi.") if isinstance(stack, Path) else "test"
        self._text = stack.read_text() if isinstance(stack, Path) else yaml.safe_dump({"config": dict(stack)})
        self._chosen_secrets: set[str] = set()
        self.ledger, self.github = Ledger(), FakeGitHub()

    def __enter__(self) -> Self:
        self._scratch = Path(tempfile.mkdtemp(prefix="stack-", dir=self.servers.folder))
        self.folder = self._scratch / "project"
        copy_project(self._program, self.folder)
        self._stack = StackCopy(self.folder / f"Pulumi.{self.name}.yaml", self._text)
        self.env = {
            **self.servers.env,
            "AWS_SHARED_CREDENTIALS_FILE": str(self._scratch / "aws-credentials"),
            "PULUMI_BACKEND_URL": self._scratch.as_uri(),
            "PULUMI_PYTHON_CMD": sys.executable,
            "PULUMI_DEBUG_COMMANDS": "true",  # For --event-log.
            "PULUMI_EXPERIMENTAL": "true",
            "PULUMI_SKIP_CHECKPOINTS": "true",  # The state is written once, at the end, even of a failed run.
        }
        self.configure({})
        self.assume(self._role)
        with ExitStack() as cleanup:
            self._serve_providers(cleanup)
            self.pulumi("stack", "init", self.name)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def config(self) -> dict[str, Any]:
        """A copy of the stack's `config:`, to change and give to `configure`."""
        return self._stack.config

    @property
    def settings(self) -> Settings:
        """Raises SettingsError if they are not valid."""
        return parse_stack(self._stack.path.read_bytes(), self._stack.path).settings

    def configure(self, changes: Mapping[str, Any]) -> None:
        """Replace whole top-level keys, such as `eks-runners:pools`, for the next runs. None removes a key."""
        self._stack.update(changes)
        with suppress(SettingsError):  # The program reports those, or is not one that reads our settings.
            accepted = parse_stack(self._stack.path.read_bytes(), self._stack.path)
            self._stack.update({key: seal(accepted.config[key]) for key in accepted.secret_keys - self._chosen_secrets})
            if (existing := accepted.settings.cluster.existing) and existing.issuer:
                self.servers.use_issuer(existing.issuer)
            if existing and existing.context:
                self.servers.add_context(existing.context)

    def set_secret(self, key: str, value: str) -> None:
        """As `pulumi config set --secret`."""
        self._chosen_secrets.add(key)
        self._stack.update({key: seal(value)})

    def assume(self, role: str) -> None:
        """Run as the IAM role of this name from now on. It need not exist: moto checks no permission."""
        config = self.config
        region = config.get("aws:region", self.servers.region)
        self.account = next(iter(allowed_accounts(config)), ACCOUNT)
        sts = self.servers.aws("sts", region)
        self.role_arn = f"arn:{sts.meta.partition}:iam::{self.account}:role/{role}"
        keys = sts.assume_role(RoleArn=self.role_arn, RoleSessionName="sandbox")["Credentials"]
        credentials = {"AWS_ACCESS_KEY_ID": keys["AccessKeyId"], "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"]}
        self.env.update(credentials, AWS_REGION=region, AWS_DEFAULT_REGION=region)
        profile = [f"[{config.get('aws:profile', 'default')}]", *(f"{k.lower()}={v}" for k, v in credentials.items())]
        Path(self.env["AWS_SHARED_CREDENTIALS_FILE"]).write_text("\n".join(profile))

    def aws(self, service: str) -> Any:
        """A boto3 client in the stack's account and region."""
        return self.servers.aws(service, env=self.env)

    def fail_once(self, name: str) -> None:
        """Make the next create, update or delete of the resource with this logical name fail, with no effect."""
        self.ledger.failures.add(name)

    def preview(self, *arguments: str | Path) -> dict[str, Any]:
        """What `pulumi preview --json` prints. Its `changeSummary` counts the steps by kind."""
        done = self.pulumi("preview", "--json", *arguments, check=False)
        try:
            plan: dict[str, Any] = json.loads(done.stdout)
        except ValueError:  # Errors before the run are plain text.
            raise PulumiError((done.stdout + done.stderr).strip()) from None
        if done.returncode:
            raise PulumiError(_report(plan.get("diagnostics", ())) or done.stderr.strip())
        return plan

    def up(self, *arguments: str | Path) -> list[Operation]:
        """Deploy, with no preview first. Returns the steps in the order in which they began."""
        return self._change("up", "--skip-preview", *arguments)

    def destroy(self, *arguments: str | Path) -> list[Operation]:
        """As `up`, but it previews first, so that a protected resource stops it before anything is deleted."""
        return self._change("destroy", *arguments)

    def outputs(self) -> dict[str, Any]:
        """The stack's outputs, secrets in clear."""
        return dict(json.loads(self.pulumi("stack", "output", "--json", "--show-secrets").stdout))

    def pulumi(self, *arguments: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Any other `pulumi` command."""
        done = self.run("pulumi", "--non-interactive", "--color=never", *arguments)
        if check and done.returncode:
            raise PulumiError((done.stdout + done.stderr).strip())
        return done

    def run(self, *command: str | Path) -> subprocess.CompletedProcess[str]:
        """Any command, in `folder` and `env`, with its output captured."""
        return subprocess.run(command, cwd=self.folder, env=self.env, input="", capture_output=True, text=True)

    def cluster_stand_ins(self) -> list[StandIn]:
        """What plays Pulumi's `eks` and `kubernetes` plugins. The engine looks on PATH for any that is left out."""
        return [EksProvider(self.ledger), KubernetesProvider(self.ledger, self.servers, self._charts)]

    def _change(self, *arguments: str | Path) -> list[Operation]:
        log = self._scratch / "events.jsonl"
        log.write_text("")
        done = self.pulumi(*arguments, "--yes", "--event-log", log, check=False)
        events = [json.loads(line) for line in log.read_text().splitlines()]
        operations = _operations(events)
        if done.returncode:
            diagnostics = [event["diagnosticEvent"] for event in events if "diagnosticEvent" in event]
            stopped = [event["policyEvent"] | {"severity": "error"} for event in events if "policyEvent" in event]
            raise PulumiError(_report(diagnostics + stopped) or (done.stdout + done.stderr).strip(), operations)
        return operations

    def _serve_providers(self, cleanup: ExitStack) -> None:
        aws = AwsProvider(self.ledger, self.servers, self.env)
        cleanup.callback(aws.close)
        github = GitHubProvider(self.ledger, self.servers, self.github.application)
        cleanup.callback(github.close)
        ports = []
        for provider in (aws, github, *self.cluster_stand_ins()):
            # `Construct` holds a thread while the engine calls back for its children.
            server = grpc.server(ThreadPoolExecutor(128), options=LARGE_MESSAGES)
            provider.serve(server)
            ports.append(f"{provider.package}:{server.add_insecure_port('127.0.0.1:0')}")
            server.start()
            cleanup.callback(server.stop, None)
        self.env["PULUMI_DEBUG_PROVIDERS"] = ",".join(ports)


def _operations(events: list[dict[str, Any]]) -> list[Operation]:
    started: dict[tuple[str, str], int] = {}
    finished: dict[tuple[str, str], int] = {}
    for place, event in enumerate(events):
        for kind, places in (("resourcePreEvent", started), ("resOutputsEvent", finished)):
            if kind in event and not event[kind].get("planning"):
                step = event[kind]["metadata"]
                if step["op"] not in ("same", "replace") and (step.get("new") or step["old"]).get("custom"):
                    places[step["op"], step["urn"]] = place
    return [
        Operation(op, urn, Urn(urn).type, Urn(urn).name, place, finished.get((op, urn)))
        for (op, urn), place in started.items()
    ]


def _report(diagnostics: Sequence[dict[str, Any]]) -> str:
    lines = []
    for each in diagnostics:
        if each["severity"] in ("error", "info#err"):
            urn = Urn(each.get("urn") or each.get("resourceUrn") or "::::pulumi:pulumi:Stack::")
            subject = "" if urn.type == "pulumi:pulumi:Stack" else f"{urn.name} ({urn.type}): "
            lines.append(subject + each["message"].rstrip())
    return "\n".join(dict.fromkeys(lines))
