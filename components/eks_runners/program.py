"""The standard Pulumi program."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pulumi
from pulumi.runtime import config

from eks_runners import garbage
from eks_runners.errors import UserError
from eks_runners.settings import Settings
from eks_runners.spec.checked import mark_checked
from eks_runners.spec.reader import read_settings

if TYPE_CHECKING:
    from eks_runners.runner_platform import RunnerPlatform


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise pulumi.RunError(str(error)) from None


def load_settings() -> Settings:
    """The running stack's settings. Logs their warnings, and ends the run with every problem if they are refused."""
    # `pulumi.Config` cannot list keys, and a misspelt one must be refused.
    values = {**config.get_config_env(), **config.CONFIG.get()}
    secret_keys = {*config.get_config_secret_keys_env(), *filter(config.is_config_secret, values)}
    with _without_traceback():
        settings, warnings = read_settings(pulumi.get_stack(), values, secret_keys, project=pulumi.get_project())
    for warning in warnings:
        pulumi.log.warn(str(warning))
    return mark_checked(settings)


def deploy(opts: pulumi.ResourceOptions | None = None) -> "RunnerPlatform":
    """Declares the whole stack from its settings, and exports `kubeconfig`, `clusterName` and `pools`."""
    garbage.collect_less_often()
    settings = load_settings()
    # Importing the providers' SDKs takes seconds, which a mistake in the settings need not wait for.
    from eks_runners.runner_platform import RunnerPlatform, RunnerPlatformArgs

    with _without_traceback():
        platform = RunnerPlatform("runners", RunnerPlatformArgs(settings=settings), opts)
    for key, value in platform.outputs.items():
        pulumi.export(key, value)
    return platform
