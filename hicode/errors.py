"""Failures whose message is written for the person or model that can mend them."""


class UsageError(Exception):
    """Bad arguments, settings or stored data: exit code 2."""


class ToolError(Exception):
    """A call that could not be done. The message goes back to the model."""


def how_to_install(extra: str) -> str:
    """Says how to add an extra's packages to this very installation, which may have come from no checkout."""
    import re
    import shlex
    import sys
    from importlib import metadata

    try:
        installed = metadata.distribution("hicode")
    except metadata.PackageNotFoundError:
        return f"In hicode's checkout, run: pip install '.[{extra}]'"
    packages = [
        each.partition(";")[0].strip() for each in installed.requires or () if re.search(f"== .{extra}.$", each)
    ]
    if "/pipx/" in sys.prefix:
        installer = ["pipx", "inject", "hicode"]
    elif (installed.read_text("INSTALLER") or "").strip() == "uv":
        installer = ["uv", "pip", "install", "--python", sys.executable]
    else:
        installer = [sys.executable, "-m", "pip", "install"]
    return f"Run: {shlex.join([*installer, *packages])}"
