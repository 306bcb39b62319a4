"""Puts text that users wrote into Markdown, as text and without secrets."""

import re

from eks_runners.graph import SECRET, UNKNOWN
from eks_runners.review.values import KeyPath
from eks_runners.settings.secret_patterns import CREDENTIAL

_SENSITIVE = r"(?:password|passphrase|secret|token|(?:private|secret|access|api)[_-]?key|kubeconfig)"
_SECRETS = re.compile(
    "|".join(
        [
            CREDENTIAL,
            r"(?<=://)[^\s/@:]+:[^\s/@]+(?=@)",
            rf"""(?P<key>(?i:{_SENSITIVE})(?:=|["']: ?["']))[^\s"']+""",
        ]
    )
)
_WITHOUT_COLOUR = re.compile(r"\x1b\[[\d;]*m|<\{%.*?%\}>")


def is_sensitive(path: KeyPath) -> bool:
    """Whether the key, or the name of the variable whose `value` this is, suggests a secret."""
    key = path[-2] if path[-1] == "value" and len(path) > 1 else path[-1]
    return re.search(f"{_SENSITIVE}$", key, re.IGNORECASE) is not None


def mask(text: str) -> str:
    """The text without whatever looks like a key or a token."""
    return _SECRETS.sub(lambda found: (found["key"] or "") + SECRET, text)


def code(value: object, limit: int = 400) -> str:
    """One code span, in which GitHub renders no markup, link or mention."""
    text = _printable(mask(str(value)).replace(UNKNOWN, "(unknown)"))
    text = text if len(text) <= limit else text[:limit] + "…"
    fence = "`" * (_longest_fence(text) + 1)
    padding = " " if "`" in text or not text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def block(text: str, limit: int) -> str:
    """A code block of about `limit` bytes at most. A long text keeps its start and its end."""
    lines = "\n".join(map(_printable, mask(_WITHOUT_COLOUR.sub("", text)).expandtabs(4).splitlines()))
    data = re.sub("`{4,}", "```", lines).encode()
    if len(data) > limit:
        data = data[: limit // 2] + b"\n[...]\n" + data[-limit // 2 :]
    return f"````text\n{data.decode(errors='ignore')}\n````"


def prose(text: str) -> str:
    """One line that reads as it was typed. A zero-width space keeps GitHub from finding mentions and links."""
    escaped = re.sub(r"[\\`*_\[\]<>#|~&!$]", r"\\\g<0>", _printable(mask(text))[:200])
    return re.sub(r"@|#|:(?=\S)|www(?=\.)", "\\g<0>\u200b", escaped)


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _longest_fence(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
