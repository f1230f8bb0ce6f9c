"""Checking and saving the files that charts are drawn in."""

import os
from typing import Any, BinaryIO

from ngramdb._util.extras import extra
from ngramdb.errors import require
from ngramdb.messages import option
from ngramdb.settings import StrPath

_EXTENSIONS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def require_chart(path: StrPath) -> None:
    """Raise an error unless a chart can be drawn in a file with this name."""
    require(
        os.fspath(path).lower().endswith(_EXTENSIONS),
        f"{option('plot')} needs a file name that ends in one of {', '.join(_EXTENSIONS)}",
    )
    extra("matplotlib", "plot", option("plot"))


def save_chart(figure: Any, file: BinaryIO, path: StrPath) -> None:
    """Write a matplotlib figure to an open file, in the format that `path` names."""
    figure.savefig(file, format=os.fspath(path).rpartition(".")[2].lower(), dpi=120)
