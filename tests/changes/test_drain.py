"""The program that removes scale sets before a minor upgrade. tests/live/test_handover.py runs it on the controller."""

import io
import json
import urllib.error
import urllib.request
from unittest.mock import ANY

import pytest

from eks_runners.runners import drain
from tests.company import company_ca

ARC = "/apis/actions.github.com/v1alpha1/namespaces"
JOB = {"jobRepositoryName": "acme/widgets", "workflowRunId": 42, "jobDisplayName": "nightly"}


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    """Runs it on a clock of its own. Each namespace has one scale set, which goes when its job ends or is stopped."""

    def run(job_seconds, *, controller_works=True, errors=()):
        now, deleted, codes = [0], {}, [*errors]

        def answer(_, request, timeout):
            path = request.selector
            if codes:
                raise urllib.error.HTTPError(path, codes.pop(0), "refused", {}, None)
            if request.method == "DELETE":
                deleted.setdefault(path, now[0])
                return io.StringIO("{}")
            namespace, plural = path.removeprefix(f"{ARC}/").split("/")
            is_over = now[0] >= job_seconds[namespace] or f"/api/v1/namespaces/{namespace}/pods/one" in deleted
            is_gone = controller_works and is_over and f"{ARC}/{namespace}/autoscalingrunnersets/one" in deleted
            item = {"metadata": {"name": "one"}, "status": JOB if plural == "ephemeralrunners" else {}}
            return io.StringIO(json.dumps({"items": [] if is_gone else [item]}))

        (tmp_path / "token").write_text("token")
        (tmp_path / "ca.crt").write_text(company_ca())
        variables = {"API_SERVER": "https://api.invalid", "API_ACCOUNT": tmp_path, "FAILURE": "Run doctor."}
        variables |= {"NAMESPACES": " ".join(job_seconds), "WAIT_SECONDS": 10, "CLEAN_UP_SECONDS": 10}
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setattr(urllib.request.OpenerDirector, "open", answer)
        clock = {"monotonic": lambda: now[0], "sleep": lambda seconds: now.insert(0, now[0] + seconds)}
        monkeypatch.setattr(drain, "time", type("Clock", (), clock))
        return drain.main(), deleted, capsys.readouterr().out

    return run


def test_all_scale_sets_stop_at_once_and_only_a_job_that_outlasts_the_wait_is_cancelled(run):
    status, deleted, said = run({"long": 21600, "short": 6})
    assert status == 0
    assert list(deleted.items()) == [
        (f"{ARC}/long/autoscalingrunnersets/one", 0),
        (f"{ARC}/short/autoscalingrunnersets/one", 0),
        (f"{ARC}/long/ephemeralrunners/one", 10),
        ("/api/v1/namespaces/long/pods/one", 10),
    ]
    assert "long/one: repository acme/widgets, run 42, job nightly" in said


def test_it_fails_when_the_controller_does_not_remove_a_scale_set(run):
    status, _, said = run({"stuck": 0}, controller_works=False)
    assert status == 1
    assert "Scale sets are left in stuck. Run doctor." in said


def test_an_outage_is_waited_out_and_named_and_what_is_gone_is_done(run):
    assert run({"a": 0}, errors=[503, 503])[:2] == (0, {f"{ARC}/a/autoscalingrunnersets/one": ANY})
    assert run({"a": 0}, errors=[404])[:2] == (0, {})
    status, _, said = run({"a": 0}, errors=[403] * 100)
    assert (status, "Last answer: HTTP Error 403" in said) == (1, True)
