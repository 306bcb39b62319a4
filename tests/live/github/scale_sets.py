"""The part of the Actions service that the scale-set controller calls: groups, scale sets and their runners."""

import base64
import json

import flask
from flask import request

from tests.doctor.loopback import bearer
from tests.live.github.runners import settings
from tests.live.github.state import ScaleSet

SETS = "/_apis/runtime/runnerscalesets"
_AGENTS = "/_apis/distributedtask/pools/0/agents"


def throw(status, exception, message):
    """Clients tell the service's errors apart by `typeName`."""
    flask.abort(flask.make_response({"typeName": f"GitHub.Actions.{exception}", "message": message}, status))


def listing(items):
    return {"count": len(items), "value": items}


def blueprint(name, github):
    """A blueprint that records its requests in `github.calls`."""
    service = flask.Blueprint(name, __name__)
    service.before_request(
        lambda: github.calls.append((request.method, request.full_path, request.get_json(silent=True)))
    )
    return service


def caller_scope(github):
    return github.admin_tokens.get(bearer()) or throw(401, "UnauthorizedException", "The token is not valid.")


def find(github, number):
    scope, scale_set = caller_scope(github), github.state.scale_sets.get(number)
    if not scale_set or scale_set.scope != scope:
        throw(404, "RunnerScaleSetNotFoundException", f"Scale set {number} does not exist.")
    return scale_set


def statistics(state, scale_set):
    jobs = state.assigned(scale_set)
    runners = [runner for runner in state.runners.values() if runner.scale_set is scale_set]
    return {
        "totalAvailableJobs": len(state.available(scale_set)),
        "totalAcquiredJobs": 0,
        "totalAssignedJobs": len(jobs),
        "totalRunningJobs": sum(job.status == "in_progress" for job in jobs),
        "totalRegisteredRunners": len(runners),
        "totalBusyRunners": sum(bool(runner.job) for runner in runners),
        "totalIdleRunners": sum(runner.online and not runner.job for runner in runners),
    }


def describe(state, scale_set):
    return {
        "id": scale_set.id,
        "name": scale_set.name,
        "runnerGroupId": scale_set.group,
        "runnerGroupName": state.group_by_id(scale_set.group)["name"],
        "labels": [{"name": label, "type": "System"} for label in scale_set.labels],
        "statistics": statistics(state, scale_set),
    }


def _reference(runner):
    return {"id": runner.id, "name": runner.name, "runnerScaleSetId": runner.scale_set.id if runner.scale_set else 0}


def routes(github):
    service, state = blueprint("scale_sets", github), github.state

    def groups():
        """A repository has only the default group."""
        return github.groups[:1] if caller_scope(github).startswith("repos/") else github.groups

    def named(group, name):
        wanted = (caller_scope(github), group, name.lower())
        return [each for each in state.scale_sets.values() if (each.scope, each.group, each.name.lower()) == wanted]

    def check_place(group, name, itself=None):
        if group not in [each["id"] for each in groups()]:
            throw(404, "RunnerGroupNotFoundException", f"Runner group {group} does not exist.")
        if any(each is not itself for each in named(group, name)):
            throw(400, "RunnerScaleSetExistsException", f"The group already has a scale set named {name}.")

    def labels():
        return [label["name"] for label in request.json.get("labels") or []]

    @service.get("/_apis/runtime/runnergroups/", strict_slashes=False)
    def find_group():
        found = [group for group in groups() if group["name"].lower() == request.args["groupName"].lower()]
        return listing([{"id": each["id"], "name": each["name"], "isDefaultGroup": each["default"]} for each in found])

    @service.get(SETS)
    def search():
        found = named(request.args.get("runnerGroupId", type=int), request.args["name"])
        return listing([describe(state, each) for each in found])

    @service.post(SETS)
    def create():
        name, group = request.json["name"], request.json.get("runnerGroupId", 1)
        check_place(group, name)
        scale_set = ScaleSet(next(state.ids), caller_scope(github), name, group, labels() or [name])
        state.scale_sets[scale_set.id] = scale_set
        return describe(state, scale_set)

    @service.get(f"{SETS}/<int:number>")
    def read(number):
        return describe(state, find(github, number))

    @service.patch(f"{SETS}/<int:number>")
    def update(number):
        scale_set = find(github, number)
        name, group = request.json.get("name", scale_set.name), request.json.get("runnerGroupId", scale_set.group)
        check_place(group, name, scale_set)
        scale_set.labels = labels() or [name if label == scale_set.name else label for label in scale_set.labels]
        scale_set.name, scale_set.group = name, group
        return describe(state, scale_set)

    @service.delete(f"{SETS}/<int:number>")
    def delete(number):
        state.remove_scale_set(find(github, number))
        return "", 204

    @service.post(f"{SETS}/<int:number>/generatejitconfig")
    def jit_config(number):
        owner, name = find(github, number), request.json["name"]
        if state.runner_named(owner.scope, name):
            throw(409, "AgentExistsException", f"A runner named {name} exists.")
        runner = state.register(
            scope=owner.scope, name=name, group=owner.group, labels=owner.labels, ephemeral=True, scale_set=owner
        )
        config = json.dumps(settings(github, runner, request.json.get("workFolder")))
        return {"runner": _reference(runner), "encodedJITConfig": base64.b64encode(config.encode()).decode()}

    @service.get(_AGENTS)
    def agents():
        runners, name = state.runners_in(caller_scope(github)), request.args.get("agentName")
        return listing([_reference(runner) for runner in runners if name in (None, runner.name)])

    @service.get(f"{_AGENTS}/<int:number>")
    def agent(number):
        if (runner := state.runners.get(number)) not in state.runners_in(caller_scope(github)):
            throw(404, "AgentNotFoundException", f"Runner {number} does not exist.")
        return _reference(runner)

    @service.delete(f"{_AGENTS}/<int:number>")
    def remove_agent(number):
        """Removing a runner that is gone succeeds: the controller does so after every job, and accepts only 204."""
        if (runner := state.runners.get(number)) in state.runners_in(caller_scope(github)):
            if runner.job:
                throw(400, "JobStillRunningException", f"Runner {runner.name} is running a job.")
            state.remove_runner(runner)
        return "", 204

    return service
