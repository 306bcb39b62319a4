"""Pools and jobs that several tests share."""

from tests.live.rig import images
from tests.live.rig.cluster import eventually

AWS = "python3 /usr/lib/aws"
"""The AWS CLI, which the runner images hold off their PATH."""
WHO_AM_I = f"{AWS} sts get-caller-identity --query Arn --output text"
HOLD = 'echo Holding; until curl --silent --fail "$JOB_GATE"; do sleep 1; done'
"""Ends after `job.release()`."""
_SMALL = {"memory": "512Mi"}  # The node has only the machine's memory to offer.
CONTROLLERS = ("community", "scale-set")


def pools(*modes, controllers=CONTROLLERS, **more):
    """A pool named `<controller>-<mode>` for each."""
    common = {"scope": "acme/widgets", "aws": {"s3Read": ["acme-fixtures"]}, **_SMALL, **more}
    beside = {"dind": {"docker": _SMALL}, "kubernetes": {"job": _SMALL}, "none": {}}
    return {
        f"{c}-{mode}": {"controller": c, "containers": mode, **common, **beside[mode]}
        for c in controllers
        for mode in modes
    }


def queue(github, pool, *scripts):
    container = {"container": images.BUILD_TOOLS} if "kubernetes" in pool else {}
    return github.queue({"runs-on": f"test-{pool}", "steps": [{"run": script} for script in scripts], **container})


def ended(job):
    eventually(lambda: job.conclusion, job, 240)
    return job


def passed(job):
    """The log of a job that has succeeded."""
    assert ended(job).conclusion == "success", job.log
    return job.log


def held(github, names):
    """A running job on each pool. After its release, it asks for the pool's role."""
    jobs = {pool: queue(github, pool, HOLD, WHO_AM_I) for pool in names}
    for job in jobs.values():
        eventually(lambda job=job: "Holding" in job.log or job.conclusion, job)
        assert job.status == "in_progress", job.log
    return jobs


def session(pool):
    """How STS starts the name of a session of the pool's role."""
    return f"arn:aws:sts::123456789012:assumed-role/eks-runners-test-pool-{pool}/"
