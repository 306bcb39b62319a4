#!/usr/bin/python3
"""Stands in for actions/runner's `bin/Runner.Listener`: the same commands, files, signals and exit codes.

It and the modules beside it use only the standard library. Install them all in the runner's `bin` folder.
"""

import argparse
import base64
import json
import os
import platform
import signal
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urljoin

from client import Client, Refused
from console import Console, StopSignal, say
from worker import Worker, architecture, enabled

ROOT = Path(__file__).resolve().parents[1]
FILES = (".runner", ".credentials")
VERSION = os.environ.get("RUNNER_STAND_IN_VERSION", "2.336.0")
SUCCESS, TERMINATED, RETRY, DEPRECATED = 0, 1, 2, 7


def save(files):
    for name in FILES:
        (ROOT / name).write_text(json.dumps(files[name], indent=2) + "\n")


def load(name):
    return json.loads((ROOT / name).read_text())


def forget():
    for name in FILES:
        (ROOT / name).unlink(missing_ok=True)


def configure(options):
    if (ROOT / ".runner").exists():
        say("The runner is configured already. Remove it first.")
        return TERMINATED
    defaults = [] if options.no_default_labels else ["self-hosted", "Linux", architecture()]
    request = {
        "url": options.url,
        "name": options.name or platform.node(),
        "group": options.runnergroup,
        "labels": [*defaults, *filter(None, options.labels.split(","))],
        "ephemeral": options.ephemeral,
        "replace": options.replace,
        "work": options.work,
    }
    save(Client(urljoin(options.url, "/"), options.token).call("register", request))
    say(f"Registered {request['name']} at {options.url}")
    return SUCCESS


def remove(options):
    if (ROOT / ".runner").exists():
        settings = load(".runner")
        url = settings["gitHubUrl"]
        Client(urljoin(url, "/"), options.token).call("remove", {"url": url, "id": settings["agentId"]})
    forget()
    say("The runner is removed")
    return SUCCESS


def run(options):
    if options.jitconfig:
        save(json.loads(base64.b64decode(options.jitconfig)))
    if not (ROOT / ".runner").exists():
        say("The runner is not configured")
        return TERMINATED
    stop = StopSignal(signal.SIGINT, signal.SIGTERM)
    settings = load(".runner")
    client = Client(settings["serverUrl"], load(".credentials")["token"])
    if client.call_until(stop, "connect", {"version": VERSION}) is None:
        return SUCCESS
    say(f"Runner {VERSION} is connected\nListening for Jobs")
    try:
        take_jobs(client, settings, stop, options.once)
    except Refused as refusal:
        say(f"Error: {refusal}")
        if refusal.status == 403:
            return DEPRECATED if enabled("ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE") else TERMINATED
        forget()
    with suppress(Refused, OSError):
        client.call("disconnect", {})
    return SUCCESS


def take_jobs(client, settings, stop, once):
    while not stop.received:
        if not (job := client.call_until(stop, "work", {})):
            stop.wait(1)
            continue
        say(f"Running job {job['id']}")
        console = Console(client, job["id"], stop)
        conclusion = "success" if Worker(ROOT, settings, job, client, console).run() else "failure"
        console.close(conclusion)
        say(f"Job {job['id']} ended: {conclusion}")
        if settings["ephemeral"]:
            forget()
        if settings["ephemeral"] or once:
            return


def parse(arguments):
    """An option may also come from an ACTIONS_RUNNER_INPUT_ variable, which jobs then do not see."""
    parser = argparse.ArgumentParser(prog="Runner.Listener")
    parser.add_argument("command", choices=["configure", "remove", "run"], nargs="?", default="run")
    parser.add_argument("--version", action="store_true")
    for name in ("url", "token", "name", "runnergroup", "labels", "work", "jitconfig"):
        parser.add_argument(f"--{name}", default=os.environ.pop(f"ACTIONS_RUNNER_INPUT_{name.upper()}", ""))
    for name in ("unattended", "replace", "ephemeral", "disableupdate", "once", "no-default-labels"):
        parser.add_argument(f"--{name}", action="store_true")
    return parser.parse_args(arguments)


def main():
    with suppress(FileNotFoundError):
        os.environ.update(line.split("=", 1) for line in (ROOT / ".env").read_text().splitlines() if "=" in line[1:])
    options = parse(sys.argv[1:])
    if options.version:
        say(VERSION)
        return SUCCESS
    try:
        return {"configure": configure, "remove": remove, "run": run}[options.command](options)
    except (Refused, OSError) as error:
        say(f"Error: {error}")
        return RETRY if options.command == "run" and isinstance(error, OSError) else TERMINATED


if __name__ == "__main__":
    sys.exit(main())
