"""The small part of the workflow language that the stand-in understands. Anything else fails the job."""

import re

_CONDITIONS = {"success()": (True,), "failure()": (False,), "always()": (True, False)}


def expand(value, contexts):
    """Fills in `${{ a.b.c }}` throughout a value, and turns its scalars into strings."""
    if isinstance(value, dict):
        return {key: expand(each, contexts) for key, each in value.items()}
    if isinstance(value, list):
        return [expand(each, contexts) for each in value]
    if isinstance(value, bool):
        return str(value).lower()
    text = "" if value is None else str(value)
    return re.sub(r"\$\{\{\s*(.*?)\s*\}\}", lambda match: _look_up(match[1], contexts), text)


def _look_up(expression, contexts):
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)+", expression) or expression.split(".")[0] not in contexts:
        raise NotImplementedError(f"The stand-in runner cannot evaluate {expression}.")
    value = contexts
    for name in expression.split("."):
        value = value.get(name, "") if isinstance(value, dict) else ""
    return str(value)


def should_run(step, succeeded):
    condition = str(step.get("if", "success()")).strip("${} ")
    if condition not in _CONDITIONS:
        raise NotImplementedError(f"The stand-in runner cannot evaluate the condition {condition}.")
    return succeeded in _CONDITIONS[condition]


def assignments(text):
    """Reads a GITHUB_ENV or GITHUB_OUTPUT file: `name=value` lines and `name<<delimiter` blocks."""
    values, lines = {}, iter(text.splitlines())
    for line in filter(None, lines):
        if not (match := re.fullmatch(r"(.+?)(=|<<)(.*)", line)):
            raise ValueError(f"{line!r} is neither name=value nor name<<delimiter.")
        name, operator, value = match.groups()
        values[name] = value if operator == "=" else "\n".join(iter(lines.__next__, value))
    return values


def input_variables(inputs):
    return {f"INPUT_{name.replace(' ', '_').upper()}": value for name, value in inputs.items()}
