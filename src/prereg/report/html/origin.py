"""The address from which a reader of the report can clone the study.

Guarantee: it holds no password, token or path on the author's machine, although git's settings may.
"""

import re

_URL = re.compile(r"(?P<scheme>https?|ssh|git)://(?:(?P<user>[^/]*)@)?(?P<rest>[\w.-]+(?::\d+)?/[\w./~+-]+)")
_SCP_FORM = re.compile(r"git@[\w.-]+:[\w./~+-]+")


def public_address(remote: str) -> str | None:
    """Return a remote's URL without its credentials, or None unless it is plainly a server's."""
    if _SCP_FORM.fullmatch(remote):
        return remote
    url = _URL.fullmatch(remote)
    if url is None:
        return None
    user = "git@" if url["user"] == "git" else ""
    return f"{url['scheme']}://{user}{url['rest']}"
