"""Libraries that are installed only on request."""

from importlib import import_module
from typing import Any

from ngramdb.errors import ParameterError


def extra(module: str, name: str, purpose: str) -> Any:
    """Import a module, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError:
        raise ParameterError(
            f"{purpose} needs {module.partition('.')[0]}; install ngramdb with its [{name}] extra"
        ) from None
