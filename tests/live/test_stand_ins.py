"""The stand-in runner takes jobs from the local GitHub, on loopback and without any upstream program."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import jwt
import pytest
import requests

from tests.live.github import APP_ID, CLASSIC_TOKEN, INSTALLATION_ID, GitHub, pem, state

SETS = "_apis/runtime/runnerscalesets"
HELD = 'echo holding; for _ in $(seq 200); do curl -fs "$JOB_GATE" && exit; sleep 0.1; done; exit 1'


@pytest.fixture
def github():
    with GitHub().serve() as github:
        github.actions_url, github.poll_seconds = github.url, 0
        yield github


@pytest.fixture
def listener(tmp_path):
    """Starts the runner's binary with the given arguments and variables."""
    shutil.copytree(Path(__file__).with_name("runner"), tmp_path / "bin")
    started = []

    def start(*arguments, **env):
        env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", **env}
        started.append(subprocess.Popen([sys.executable, tmp_path / "bin/listener.py", *arguments], env=env))
        return started[-1]

    yield start
    for process in started:
        process.terminate()
        process.wait(30)


def call(github, method, path, token, body=None):
    headers = {"Authorization": f"Bearer {token}", "X-ScaleSetMaxCapacity": "5"}
    return requests.request(method, f"{github.url}/{path}", json=body, headers=headers, timeout=30)


def ask_as_app(github, key):
    signed = jwt.encode({"iss": APP_ID, "iat": int(time.time()) - 60, "exp": int(time.time()) + 60}, pem(key), "RS256")
    return call(github, "POST", f"app/installations/{INSTALLATION_ID}/access_tokens", signed)


def registration_token(github, scope):
    return call(github, "POST", f"{scope}/actions/runners/registration-token", CLASSIC_TOKEN).json()["token"]


def configure(github, listener, scope="orgs/acme"):
    url = f"{github.url}/{scope.removeprefix('orgs/').removeprefix('repos/')}"
    flags = ["--url", url, "--token", registration_token(github, scope), "--runnergroup", "", "--labels", "build"]
    assert listener("configure", "--unattended", "--ephemeral", "--name", "one", *flags).wait(30) == 0


def open_scale_set(github):
    """Returns the admin token, the scale set's path and the message queue's token."""
    token, body = registration_token(github, "orgs/acme"), {"url": f"{github.url}/acme"}
    admin = call(github, "POST", "api/v3/actions/runner-registration", token, body).json()["token"]
    path = f"{SETS}/{call(github, 'POST', SETS, admin, {'name': 'build', 'runnerGroupId': 1}).json()['id']}"
    session = call(github, "POST", f"{path}/sessions", admin, {"ownerName": "listener"}).json()
    return admin, path, session["messageQueueAccessToken"]


def read_events(github, path, token):
    message = call(github, "GET", f"{path}/messages", token).json()
    assert call(github, "DELETE", f"{path}/messages/{message['messageId']}", token).status_code == 204
    return [event["messageType"] for event in json.loads(message["body"])], message["statistics"]["totalAssignedJobs"]


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def install(file, script):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\n{script}\n")
    file.chmod(0o755)


@pytest.mark.parametrize("scope", ["repos/acme/widgets", "orgs/acme", "enterprises/acme"])
def test_a_configured_runner_takes_only_a_job_with_its_labels(github, listener, scope):
    configure(github, listener, scope)
    other = github.queue({"runs-on": "other", "steps": []})
    steps = [
        {"uses": "actions/checkout@v5"},
        {"id": "first", "run": 'echo a=1 >> "$GITHUB_OUTPUT"; printf "B<<END\\n2\\nEND\\n" >> "$GITHUB_ENV"'},
        {"run": "ci/show.sh ${{ steps.first.outputs.a }} ${{ github.repository }}"},
    ]
    files = {"ci/show.sh": '#!/bin/sh\necho "got $* $B"'}
    job = github.queue({"runs-on": ["self-hosted", "build"], "steps": steps}, files=files)
    runs = call(github, "GET", "repos/acme/widgets/actions/runs?status=queued", CLASSIC_TOKEN).json()
    assert runs["total_count"] == 2
    assert listener("run").wait(30) == 0
    assert (job.conclusion, job.runner_name, other.status) == ("success", "one", "queued"), job.log
    assert "got 1 acme/widgets 2" in job.log
    assert github.registered_runners() == []


def test_a_scale_set_runner_takes_an_acquired_job_and_cannot_be_removed_meanwhile(github, listener):
    admin, path, queue = open_scale_set(github)
    assert call(github, "POST", f"{path}/sessions", admin, {"ownerName": "second"}).status_code == 409
    assert call(github, "GET", f"{path}/messages", queue).status_code == 202
    job = github.queue({"runs-on": "build", "steps": [{"run": HELD}]})
    assert read_events(github, path, queue) == (["JobAvailable"], 0)
    assert call(github, "POST", f"{path}/acquirejobs", queue, [job.id]).json()["value"] == [job.id]
    assert read_events(github, path, queue) == (["JobAssigned"], 1)
    config = call(github, "POST", f"{path}/generatejitconfig", admin, {"name": "one", "workFolder": ""}).json()
    process = listener("run", ACTIONS_RUNNER_INPUT_JITCONFIG=config["encodedJITConfig"])
    until(lambda: "holding" in job.log)
    number = config["runner"]["id"]
    agent = f"_apis/distributedtask/pools/0/agents/{number}"
    assert "JobStillRunningException" in call(github, "DELETE", agent, admin).json()["typeName"]
    assert call(github, "DELETE", f"orgs/acme/actions/runners/{number}", CLASSIC_TOKEN).status_code == 422
    assert call(github, "GET", "orgs/acme/actions/runners", CLASSIC_TOKEN).json()["runners"][0]["busy"]
    job.release()
    assert (process.wait(30), job.conclusion) == (0, "success")
    assert read_events(github, path, queue) == (["JobStarted", "JobCompleted"], 0)
    assert call(github, "DELETE", agent, admin).status_code == 204


def test_a_job_of_a_deleted_scale_set_goes_to_the_next(github):
    admin, path, queue = open_scale_set(github)
    job = github.queue({"runs-on": "build", "steps": []})
    call(github, "POST", f"{path}/acquirejobs", queue, [job.id])
    assert call(github, "DELETE", path, admin).status_code == 204
    assert read_events(github, *open_scale_set(github)[1:]) == (["JobAvailable"], 0)


def test_an_app_needs_an_accepted_key_and_the_right_to_write(github):
    key = github.add_key()
    github.revoke_key(github.key)
    assert ask_as_app(github, github.key).status_code == 401
    token, runners = ask_as_app(github, key).json()["token"], "orgs/acme/actions/runners"
    assert call(github, "POST", f"{runners}/registration-token", token).status_code == 201
    github.permissions["organization_self_hosted_runners"] = "read"
    assert call(github, "POST", f"{runners}/registration-token", token).status_code == 403
    assert call(github, "GET", runners, token).status_code == 200


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_a_job_fails_when_its_runner_is_stopped(github, listener, monkeypatch, how):
    configure(github, listener)
    job, process = github.queue({"runs-on": "build", "steps": [{"run": HELD}]}), listener("run")
    until(lambda: "holding" in job.log)
    getattr(process, how)()
    process.wait(30)
    job.release()
    monkeypatch.setattr(state, "SILENCE_SECONDS", 0 if how == "kill" else 60)
    assert job.conclusion == "failure"


def test_a_refused_version_exits_with_7_only_on_request(github, listener):
    configure(github, listener)
    github.refused_versions.add("2.336.0")
    assert listener("run").wait(30) == 1
    assert listener("run", ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE="1").wait(30) == 7
    assert github.refusals == 2
    assert listener("remove", "--token", registration_token(github, "orgs/acme")).wait(30) == 0
    assert github.registered_runners() == []


def test_a_javascript_action_gets_its_inputs(github, listener, tmp_path):
    github.actions = tmp_path / "served"
    install(github.actions / "acme/greet/v1/main.js", 'echo "$INPUT_WORD $INPUT_NAME"')
    manifest = {"inputs": {"word": {"default": "hello"}, "name": {}}, "runs": {"using": "node24", "main": "main.js"}}
    (github.actions / "acme/greet/v1/action.yml").write_text(json.dumps(manifest))
    install(tmp_path / "externals/node24/bin/node", 'exec sh "$@"')
    configure(github, listener)
    job = github.queue({"runs-on": "build", "steps": [{"uses": "acme/greet@v1", "with": {"name": True}}]})
    listener("run").wait(30)
    assert "hello true" in job.log


CONTAINER_JOB = {
    "runs-on": "build",
    "container": {"image": "tools", "volumes": ["/token:/token:ro"], "options": "-e AWS_REGION"},
    "services": {"cache": {"image": "redis", "ports": [6379]}},
    "steps": [{"run": "true"}, {"uses": "docker://cli", "with": {"args": 's3 "a b"'}}],
}


def test_containers_run_through_docker(github, listener, tmp_path):
    install(tmp_path / "bin/docker", f'echo "$*" >> {tmp_path}/calls; [ "$1" != create ] || echo id')
    configure(github, listener)
    job = github.queue(CONTAINER_JOB)
    listener("run").wait(30)
    assert job.conclusion == "success", job.log
    first = {line.split()[0]: line for line in reversed((tmp_path / "calls").read_text().splitlines())}
    assert "-e AWS_REGION -e HOME=/github/home" in first["create"]
    assert f"-v /token:/token:ro -v {tmp_path}/_work:/__w" in first["create"]
    assert first["create"].endswith("--entrypoint tail tools -f /dev/null")
    assert first["exec"].startswith("exec -i --workdir /__w/widgets/widgets -e JOB_GATE")
    assert first["run"].endswith(":/github/workspace cli s3 a b")


def test_containers_run_through_the_hook(github, listener, tmp_path):
    answer = json.dumps({"state": {"jobPod": "pod"}, "isAlpine": False})
    hook = f"cat >> {tmp_path}/calls; cd \"$RUNNER_TEMP/_runner_hook_responses\"; echo '{answer}' > $(ls)"
    install(tmp_path / "hook.sh", hook)
    configure(github, listener)
    job = github.queue(CONTAINER_JOB)
    listener("run", ACTIONS_RUNNER_CONTAINER_HOOKS=f"{tmp_path}/hook.sh").wait(30)
    assert job.conclusion == "success", job.log
    prepare, script, container, cleanup = map(json.loads, (tmp_path / "calls").read_text().splitlines())
    assert prepare["args"]["container"]["userMountVolumes"][0]["readOnly"]
    assert script["args"]["environmentVariables"]["GITHUB_WORKSPACE"] == "/__w/widgets/widgets"
    assert container["args"]["environmentVariables"]["GITHUB_WORKSPACE"] == "/github/workspace"
    assert (cleanup["command"], cleanup["state"]) == ("cleanup_job", {"jobPod": "pod"})
