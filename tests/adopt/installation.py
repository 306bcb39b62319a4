"""An installation as a list of objects, with no server. `test_command.py` and the live tests use a real one."""

import base64
import re
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from eks_runners import adopt as adoption
from eks_runners.doctor.aws import Aws
from eks_runners.doctor.checks import Unavailable
from eks_runners.doctor.kube import Kube, labels, place
from eks_runners.doctor.site import Site
from eks_runners.spec.stack_file import parse_stack
from tests.crds import plural

ISSUER = "https://oidc.eks.eu-west-1.amazonaws.com/id/5A4DB0C5A4DB0C5A4DB0C5A4DB0C5A4D"


class Objects(Kube):
    def __init__(self, objects, issuer, forbidden, server):
        self.server, self._context, self._objects, self._issuer = server, "ci", objects, issuer
        self._forbidden = forbidden

    def _request(self, method, path, accept=None, body=None):
        assert method == "GET"
        url = urlsplit(path)
        if url.path == "/.well-known/openid-configuration":
            return {"issuer": self._issuer}
        parts = url.path.split("/")[3 if url.path.startswith("/api/") else 4 :]
        namespace, (kind, *name) = (parts[1], parts[2:]) if len(parts) > 2 else (None, parts)
        if kind in self._forbidden:
            raise Unavailable(f"Kubernetes answered GET {url.path} with 403 Forbidden")
        found = [each for each in self._objects if plural(each["kind"]) == kind and namespace in (None, place(each)[0])]
        if name:
            return next((each for each in found if place(each)[1] == name[0]), {})
        wanted = parse_qs(url.query).get("labelSelector", [])
        return {"items": [each for each in found if all(label in labels(each) for label in wanted)]}


class NoAws(Aws):
    def call(self, *_, **__):
        raise Unavailable("no AWS credentials were found")


def adopted(*objects, issuer=ISSUER, region=None, forbidden=(), server="https://ci.example.com", aws=None):
    """What `adopt` prints, and the settings in it. The user may not read the kinds in `forbidden`."""
    kube = Objects(objects, issuer, forbidden, server)
    site = Site(kube, aws or NoAws(None), None, None, offline=True, mint_tokens=False)
    text = adoption.adopt(site, "prod", context="ci", region=region)
    return text, parse_stack(text.encode(), Path("/Pulumi.prod.yaml")).settings


def thing(kind, name, labels=None, annotations=None, **fields):
    namespace, _, short = name.rpartition("/")
    metadata = {"name": short, "namespace": namespace, "labels": labels or {}, "annotations": annotations or {}}
    return {"kind": kind, "metadata": metadata, **fields}


def secret(name, **values):
    return thing("Secret", name, data={key: base64.b64encode(text.encode()).decode() for key, text in values.items()})


def controller(name, image, *args, **container):
    manager = {"name": "manager", "image": image, "command": ["/manager"], "args": [*args], **container}
    return thing(
        "Deployment", name, spec={"template": {"spec": {"serviceAccountName": "arc", "containers": [manager]}}}
    )


ROLE = "arn:aws:iam::111122223333:role/ci"
KEY, TOKEN = "what-the-key-says", "what-the-token-says"
SETS = controller("arc/sets", "ghcr.io/actions/controller:0.14.1", "--auto-scaling-runner-set-only")
FROM_SECRET = [{"name": "GITHUB_TOKEN", "valueFrom": {"secretKeyRef": {"name": "manager", "key": "github_token"}}}]
COMMUNITY = controller("arc/old", "arc:v0.27.6", "--runner-image=summerwind/actions-runner:latest", env=FROM_SECRET)
BASE = [
    secret("arc/manager", github_token=TOKEN),
    secret("ci/app", github_app_id="12", github_app_installation_id="34", github_app_private_key=KEY),
    thing("ServiceAccount", "ci/deployer", annotations={"eks.amazonaws.com/role-arn": ROLE}),
]
RUNNER = {"name": "runner", "image": "ghcr.io/actions/actions-runner:latest", "command": ["/home/runner/run.sh"]}


def scale_set(name="ci/linux", runner=None, pod=None, version="0.14.1", **spec):
    template = {"spec": {"restartPolicy": "Never", "containers": [RUNNER | (runner or {})], **(pod or {})}}
    spec = {"githubConfigUrl": "https://github.com/acme/widgets", "githubConfigSecret": "app", "maxRunners": 7, **spec}
    release = {"meta.helm.sh/release-name": name.partition("/")[2]}
    return thing(
        "AutoscalingRunnerSet",
        name,
        {"app.kubernetes.io/version": version},
        release,
        spec=spec | {"template": template},
    )


def deployment(name="ci/old", **spec):
    return thing("RunnerDeployment", name, spec={"replicas": 2, "template": {"spec": spec}})


def variables(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def mounts(**paths):
    return [{"name": name, "mountPath": path} for name, path in paths.items()]


def adopt(*objects, controllers=(SETS, COMMUNITY), **options):
    """The comments as one line of text, and the settings."""
    text, found = adopted(*controllers, *BASE, *objects, **options)
    assert KEY not in text
    assert TOKEN not in text
    return " ".join(re.sub(r"(?m)^[^#].*|^#", "", text).split()), found
