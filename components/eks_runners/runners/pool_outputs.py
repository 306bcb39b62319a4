"""Reads the Pulumi Outputs in a pool's settings once they are known, as the same values would be read if typed."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import pulumi
from pydantic import ValidationError

from eks_runners.settings import Grants, Pool, Problem, SettingsError
from eks_runners.settings.base import is_empty
from eks_runners.settings.deferred import is_output, leaves, without_outputs
from eks_runners.settings.problems import KeyPath, show

_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')


def checked(pool_name: str, pool: Pool) -> Pool:
    """The pool, with each Output in `env`, `image` and `aws.role_arn` replaced by an Output of the checked value."""
    if without_outputs(pool) is pool:
        return pool
    at = ("pools", pool_name)

    def variable(name: str, output: object) -> pulumi.Output[str]:
        return _once_known(output, (*at, "env", name), lambda value: _read_variable(name, value))

    env = {name: variable(name, value) if is_output(value) else value for name, value in pool.env.items()}
    pool = pool.replace(env=env)
    if is_output(pool.image):
        pool = pool.replace(image=_once_known(pool.image, (*at, "image"), _read_image))
    if is_output(pool.aws.role_arn):
        role_arn = _once_known(pool.aws.role_arn, (*at, "aws", "roleArn"), _read_role_arn)
        pool = pool.replace(aws=pool.aws.replace(role_arn=role_arn))
    return pool


def _read_variable(name: str, value: object) -> str:
    # The engine carries every number as a float.
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    try:
        return Pool.model_validate({"scope": "any", "env": {name: value}}).env.get(name, "")
    except ValidationError as error:
        raise ValueError(_reason(error).removeprefix(f"{show(name)} ")) from None


def _read_image(value: object) -> str | None:
    return Pool.model_validate({"scope": "any", "image": _not_empty(value)}).image


def _read_role_arn(value: object) -> str | None:
    return Grants.model_validate({"role_arn": _not_empty(value)}).role_arn


def _not_empty(value: object) -> object:
    """By now it is too late to fall back on the default."""
    if is_empty(value):
        raise ValueError("is an Output that turned out empty; give it a value, or leave the setting out")
    return value


def _reason(error: ValueError) -> str:
    if isinstance(error, ValidationError):
        return ". ".join(detail["msg"].removeprefix("Value error, ") for detail in error.errors())
    return str(error)


def _once_known(given: Any, path: KeyPath, read: Callable[[Any], Any]) -> pulumi.Output[Any]:
    """What `read` makes of a value with Outputs in it. A ValueError ends the run, without a traceback."""
    output: pulumi.Output[Any] = pulumi.Output.from_input(given)

    async def read_or_refuse(value: object) -> object:
        try:
            return read(value)
        except ValueError as error:
            reason = _withheld(_reason(error), value) if await output.is_secret() else _reason(error)
        raise pulumi.RunError(str(SettingsError([Problem(path, reason)])))

    return output.apply(read_or_refuse)


def _withheld(reason: str, value: object) -> str:
    """Messages quote any text that they take from a value."""
    reason = _QUOTED.sub("a secret value", reason)
    for _, leaf in leaves(value):
        if not isinstance(leaf, str | Mapping):
            reason = re.sub(rf"(?<= ){re.escape(show(leaf))}(?=[;,])", "a secret value", reason)
    return reason
