"""The AWS provider's own keys, as far as the stack has to follow them."""

import json
from collections.abc import Callable, Collection, Mapping
from typing import Any

from eks_runners.settings import aws_values
from eks_runners.settings.base import UNREAD, is_empty
from eks_runners.settings.problems import Problem, show, warning
from eks_runners.settings.readers import from_json, items, mapping, text

_NOT_FOLLOWED = ("externalId", "tags", "transitiveTagKeys", "sourceIdentity")
_PROFILE_CURE = "put it in a profile of your AWS config and set aws:profile instead"


def read_aws_config(config: Mapping[str, str], secret_keys: Collection[str]) -> tuple[dict[str, Any], list[Problem]]:
    """The values of the `aws:` keys by their bare names. One that was refused is `UNREAD`."""
    readers: dict[str, Callable[[str], object]] = {
        "region": aws_values.REGION.read,
        "profile": text,
        "assumeRole": _refuse_old_key,
        "assumeRoles": _read_assumed_role,
        "allowedAccountIds": _read_accounts,
        "forbiddenAccountIds": _read_accounts,
        "defaultTags": _read_default_tags,
    }
    found: dict[str, Any] = {}
    problems = []
    for name, read in readers.items():
        key = f"aws:{name}"
        try:
            if key in secret_keys:
                raise ValueError("is stored as a secret, but the stack uses it in clear; set it without --secret")
            if not is_empty(config.get(key)):
                found[name] = read(config[key])
            elif name == "region":
                raise ValueError("is missing; run `pulumi config set aws:region eu-west-1`, with your region")
        except ValueError as error:
            found[name] = UNREAD
            problems.append(Problem((key,), str(error)))
    for name in ("allowedAccountIds", "forbiddenAccountIds"):
        if isinstance(accounts := found.get(name), tuple) and not _is_list_of(accounts, config[f"aws:{name}"]):
            cause = "reaches the AWS provider as typed, which needs a list with twelve digits in each item"
            problems.append(warning((f"aws:{name}",), f"{cause}; write {json.dumps(accounts)}"))
    return found, problems


def allowed_accounts(config: Mapping[str, object]) -> tuple[str, ...]:
    """The ids in `aws:allowedAccountIds`. Empty if the key is refused, which `read_aws_config` reports."""
    try:
        return _read_accounts(config.get("aws:allowedAccountIds"))
    except ValueError:
        return ()


def _is_list_of(accounts: tuple[str, ...], value: str) -> bool:
    typed = from_json(value)
    return isinstance(typed, list) and all(each in accounts for each in typed if isinstance(each, str))


def _refuse_old_key(value: str) -> None:
    raise ValueError("was pulumi-aws 6's key, which version 7 does not follow; write aws:assumeRoles: [{roleArn: ...}]")


def _read_assumed_role(value: str) -> str | None:
    roles = from_json(value)
    if not isinstance(roles, list):
        raise ValueError(f"is {show(roles)}; write a list, as in [{{roleArn: ...}}]")
    if len(roles) > 1:
        raise ValueError(f"is a chain of roles, which `aws eks get-token` cannot follow; {_PROFILE_CURE}")
    if not roles:
        return None
    role = mapping(roles[0])
    if unfollowed := [key for key in _NOT_FOLLOWED if role.get(key)]:
        raise ValueError(f"has {unfollowed[0]}, which `aws eks get-token` cannot send; remove it, or {_PROFILE_CURE}")
    if not role.get("roleArn"):
        raise ValueError("has no roleArn; write [{roleArn: ...}]")
    return aws_values.read_role_arn(role["roleArn"])


def _read_accounts(value: object) -> tuple[str, ...]:
    return tuple(aws_values.read_account_id(account) for account in items(value))


def _read_default_tags(value: str) -> object:
    given = mapping(value)
    if given.keys() - {"tags"}:
        raise ValueError("keeps its tags one level down; write {tags: {name: value}}")
    return aws_values.TAGS.read(given.get("tags") or {})
