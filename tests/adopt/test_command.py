"""The command against the API server and moto, on the installation that doctor's tests examine."""

from unittest import mock

import pytest

from eks_runners.cli import main
from eks_runners.doctor.checks import Unavailable
from eks_runners.doctor.kube import Kube
from eks_runners.spec.stack_file import parse_stack
from tests.doctor.conftest import world  # noqa: F401
from tests.doctor.world import CLUSTER, arn


def test_an_eks_cluster_is_only_read_and_its_roles_are_reused(world, capsys, monkeypatch, tmp_path):  # noqa: F811
    methods, send = set(), Kube._send
    monkeypatch.setattr(Kube, "_send", lambda kube, method, *more: methods.add(method) or send(kube, method, *more))
    world.trust("deploy", world.statement("system:serviceaccount:*:runner", "StringLike"))
    assert main(["adopt", "--cluster", CLUSTER, "--region", "eu-west-1", "--stack", "ci"]) == 0
    text = capsys.readouterr().out
    found = parse_stack(text.encode(), tmp_path / "Pulumi.ci.yaml").settings
    existing = found.cluster.existing
    assert (existing.name, existing.creates_oidc_provider, existing.cert_manager) == (CLUSTER, False, True)
    assert {name: pool.aws.role_arn for name, pool in found.pools.items()} == {n: arn(n) for n in ("build", "deploy")}
    assert ("runners-ci-build:runner" in text, "runners-ci-deploy:runner" in text) == (True, False)  # Trusted already.
    assert (methods, world.github.calls, "PRIVATE KEY" in text) == ({"GET"}, [], False)
    world.remove_provider()
    main(["adopt", "--cluster", CLUSTER, "--region", "eu-west-1"])
    assert "createOidcProvider: true" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ([], 2, "--cluster NAME"),
        (["--context", "ci", "--stack", "Prod"], 2, "--stack"),
        (["--context", "absent"], 1, "no usable context"),
        (["--cluster", "ci", "--region", "eu-west-1"], 1, "no AWS credentials"),
    ],
)
def test_a_wrong_call_gets_a_sentence(words, status, said, capsys):
    assert main(["adopt", *words]) == status
    assert said in capsys.readouterr().err


def test_a_cluster_that_eks_does_not_describe_needs_a_context(world, capsys, monkeypatch):  # noqa: F811
    monkeypatch.setattr("eks_runners.doctor.site.Site.eks", mock.Mock(side_effect=Unavailable("AWS denies it")))
    assert main(["adopt", "--cluster", CLUSTER, "--region", "eu-west-1"]) == 1
    assert "cannot be read: AWS denies it" in capsys.readouterr().err
