"""Importing optional libraries, which are installed as extras."""

from importlib import import_module
from typing import Any

from ngramdb.errors import ParameterError


def extra(module: str, name: str, purpose: str) -> Any:
    """Import an optional module, or raise ParameterError saying to install the extra `name`.

    `purpose` names the feature that needs the module, and starts the message.
    """
    try:
        return import_module(module)
    except ImportError:
        raise ParameterError(
            f"{purpose} needs {module.partition('.')[0]}; install ngramdb with its [{name}] extra"
        ) from None
