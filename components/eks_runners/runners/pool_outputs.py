"""Reads the Pulumi Outputs in a pool's settings once they are known, as the same values would be read if typed."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import pulumi
from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from eks_runners.settings import Grants, Pool, Problem, Settings, SettingsError
from eks_runners.settings.base import is_empty
from eks_runners.settings.deferred import (
    GRANT_LISTS,
    grants_without_outputs,
    has_outputs,
    is_output,
    leaves,
    without_outputs,
)
from eks_runners.settings.problems import KeyPath, show
from eks_runners.spec.rules import check_pool, check_settings

_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')


def checked(pool_name: str, pool: Pool) -> Pool:
    """The pool, with each Output replaced by an Output of the checked value."""
    if without_outputs(pool) is pool:
        return pool
    at = ("pools", pool_name)

    def variable(name: str, output: object) -> pulumi.Output[str]:
        return _once_known(output, (*at, "env", name), lambda value: _read_variable(name, value))

    env = {name: variable(name, value) if is_output(value) else value for name, value in pool.env.items()}
    pool = pool.replace(env=env)
    if is_output(pool.image):
        pool = pool.replace(image=_once_known(pool.image, (*at, "image"), _read_image))
    return pool.replace(aws=checked_grants(pool_name, pool.aws))


def checked_in_stack(settings: Settings) -> Settings:
    """The settings, with Output grants that must also pass the rules for a whole stack once they are known."""
    judged = {name: without_outputs(pool) for name, pool in settings.pools.items()}
    if all(judged[name].aws is pool.aws for name, pool in settings.pools.items()):
        return settings
    # One pool for each credential is enough to name the secrets that no pool may read.
    others = dict({(pool.controller, pool.github): (name, pool) for name, pool in judged.items()}.values())

    def problems(name: str, known: Grants) -> Iterator[Problem]:
        return _about_grants(
            name, check_settings(settings.replace(pools=others | {name: judged[name].replace(aws=known)}))
        )

    pools = {
        name: pool.replace(aws=_guarded(("pools", name, "aws"), pool.aws, partial(problems, name)))
        for name, pool in settings.pools.items()
        if judged[name].aws is not pool.aws
    }
    return settings.replace(pools=settings.pools | pools)


def checked_grants(pool_name: str, grants: Grants) -> Grants:
    """The grants, with each item that holds an Output replaced by an Output of a list of checked items."""
    if grants_without_outputs(grants) is grants:
        return grants

    def problems(known: Grants) -> Iterator[Problem]:
        pool = Pool.model_validate({"scope": "any/repository", "aws": known})
        return _about_grants(pool_name, check_pool(pool_name, pool))

    return _guarded(("pools", pool_name, "aws"), grants, problems)


def _about_grants(pool_name: str, problems: Iterable[Problem]) -> Iterator[Problem]:
    return (each for each in problems if each.path[:3] == ("pools", pool_name, "aws") and not each.is_warning)


def with_values(grants: Grants, values: Mapping[str, Iterable[object]]) -> Grants:
    """The grants with these lists, each flattened and without repeats as a typed list is."""

    def flat(items: Iterable[object]) -> tuple[object, ...]:
        kept: list[object] = []
        for item in items:
            kept += [each for each in (item if isinstance(item, list) else [item]) if each not in kept]
        return tuple(kept)

    return grants.replace(**{field: flat(items) for field, items in values.items()})


def _guarded(at: KeyPath, grants: Grants, problems: Callable[[Grants], Iterable[Problem]]) -> Grants:
    """Reads each Output, and releases none of them until the grants as a whole have no problems.

    Each stays an Output of its own: joined, all would share their dependencies, their secrecy and being unknown.
    """

    def read(field: str, index: int, item: object) -> object:
        path = (*at, to_camel(field), *([index] if len(getattr(grants, field)) > 1 else []))
        return _once_known(item, path, partial(_read_items, field)) if has_outputs(item) else item

    lists = {field: [read(field, *each) for each in enumerate(getattr(grants, field))] for field in GRANT_LISTS}
    role_arn: object = grants.role_arn
    if is_output(role_arn):
        role_arn = _once_known(role_arn, (*at, "roleArn"), _read_role_arn)

    async def judge() -> None:
        values = {field: [await _value_if_known(item) for item in items] for field, items in lists.items()}
        known = with_values(grants, values).replace(role_arn=await _value_if_known(role_arn))
        if found := list(problems(grants_without_outputs(known))):
            raise pulumi.RunError(str(SettingsError(found)))

    verdict: pulumi.Output[None] = pulumi.Output.from_input(judge())

    async def after_verdict(value: object) -> Any:
        await verdict.future()
        return value

    def held(item: object) -> object:
        if not isinstance(item, pulumi.Output):
            return item
        waiting: pulumi.Output[Any] = item.apply(after_verdict)
        return waiting

    return grants.replace(role_arn=held(role_arn), **{field: tuple(map(held, items)) for field, items in lists.items()})


async def _value_if_known(item: object) -> object:
    return await item.future() if isinstance(item, pulumi.Output) and await item.is_known() else item


def _read_items(field: str, value: object) -> list[object]:
    return list(getattr(Grants.model_validate({field: value}), field))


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
