"""Changes to a stack on which jobs are running. Every test starts from the state that the one before it left."""

import pytest

from tests.live.rig.cluster import eventually
from tests.live.workflows import CONTROLLERS, WHO_AM_I, held, passed, pools, queue, session

BUSY = pools("dind", "kubernetes")
IDLE = pools("none")


@pytest.fixture(scope="module")
def stack(on_existing_cluster):
    made = on_existing_cluster(pools=BUSY | IDLE)
    made.up()
    return made


@pytest.fixture(scope="module")
def running(stack, github):
    return held(github, BUSY)


def statuses(jobs):
    return {job.status for job in jobs.values()}


def test_running_jobs_go_on_through_a_key_rotation_and_new_ones_start(stack, github, running):
    stack.use_key(github.add_key())
    assert {op for op, name, _ in stack.pending_changes() if "-check-" not in name} == {"update"}
    stack.up()
    github.revoke_key(github.key)
    github.expire_tokens()
    for pool, job in {pool: queue(github, pool, WHO_AM_I) for pool in IDLE}.items():
        assert session(pool) in passed(job)
    assert statuses(running) == {"in_progress"}


def test_running_jobs_go_on_through_a_change_to_their_pod_and_new_ones_get_it(stack, github, running):
    for pool in BUSY:
        stack.set_pool(pool, env={"GENERATION": "second"})
    stack.up()
    for job in [queue(github, f"{controller}-dind", "echo $GENERATION generation") for controller in CONTROLLERS]:
        assert "second generation" in passed(job)
    assert statuses(running) == {"in_progress"}


def test_removing_their_pools_waits_for_them_and_they_keep_the_role(stack, github, cluster, running, in_background):
    def being_removed():
        found = cluster.items("runnerdeployments,autoscalingrunnersets")
        return [each for each in found if "deletionTimestamp" in each["metadata"]]

    stack.remove_pools(*BUSY)
    up = in_background(stack.up)
    eventually(lambda: len(being_removed()) == len(BUSY) or up.done(), "the removal to begin")
    with pytest.raises(TimeoutError):
        up.result(35)  # Longer than a pod's default grace period.
    for job in running.values():
        job.release()
    for pool, job in running.items():
        assert session(pool) in passed(job)
    up.result(300)
    assert [name for name in github.registered_runners() if "-none-" not in name] == []
    assert list(github.scale_sets) == ["test-scale-set-none"]


@pytest.fixture
def new_runner_release(github, images, releases):
    """GitHub refuses the runner in the default images. Calling the result publishes a newer one."""
    github.refused_versions.add(images.runner_version)
    github.refusals = 0
    return lambda: images.publish_runners(releases, f"{images.runner_version}1")


def test_a_pool_whose_runner_was_refused_works_again_once_the_image_is_new(stack, github, new_runner_release):
    jobs = {pool: queue(github, pool, WHO_AM_I) for pool in IDLE}
    eventually(lambda: ("runners.pod-loop", "scale-set-none") in stack.failures(), "doctor to see the refusals")
    assert statuses(jobs) == {"queued"}
    new_runner_release()
    for pool, job in jobs.items():
        assert session(pool) in passed(job)


def test_exit_code_7_would_switch_a_scale_set_off_and_doctor_has_the_cure(stack, github, new_runner_release):
    stack.transform(
        ("scale-set-none-runners", "values/template/spec/containers/runner/command", ["/home/runner/run.sh"])
    )
    stack.up()
    job = queue(github, "scale-set-none", WHO_AM_I)
    eventually(lambda: not github.scale_sets, "the controller to delete the scale set")
    new_runner_release()
    (found,) = [check for check in stack.doctor() if (check["id"], check["status"]) == ("runners.outdated", "fail")]
    done = stack.run("bash", "-ec", found["fix"].replace("pulumi up", "pulumi up --yes --skip-preview"))
    assert done.returncode == 0, done.stdout + done.stderr
    passed(job)
