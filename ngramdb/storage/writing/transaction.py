"""The state of a write in progress."""

import json
from dataclasses import dataclass, replace

from ngramdb.errors import StoreError
from ngramdb.settings import Settings
from ngramdb.smoothing.estimator import Parameters
from ngramdb.storage.connection import Connection
from ngramdb.storage.damage import checksum
from ngramdb.storage.layout.format import saved_examples, write_settings
from ngramdb.storage.lookup.base import ModelRow
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.writing.log import Plan
from ngramdb.tokens.tokenizer import Examples


@dataclass(slots=True)
class Transaction:
    """An open write to a store, with its connection and settings.

    `before` goes on seeing the store as it was, and is None if the store is being created.
    """

    connection: Connection
    settings: Settings
    before: Snapshot | None
    plan: Plan
    order_is_open: bool = False  # a new store whose order was not given
    draft: str | None = None  # the private file of a store that is being created
    only_adds: bool = False  # no count falls, and no id changes its meaning

    def touch(self) -> None:
        """Make this write count as a change, so that it is logged even if it changes no row."""
        self.connection.driver.execute("UPDATE _settings SET revision = revision")

    def set_order(self, order: int) -> None:
        """Set the order of a store that is being created, which then can't change."""
        self.settings, self.order_is_open = replace(self.settings, order=order), False
        write_settings(self.connection, self.settings)

    def require_same_splitting(self, examples: Examples | None) -> None:
        """Raise StoreError unless new text is split as the store's was, to judge by examples.

        The first examples are saved.
        """
        if examples is None:
            return
        saved = saved_examples(self.connection)
        if saved is None:
            self.connection.driver.execute(
                "UPDATE _tokenizer SET examples = ?, library = ?", examples
            )
        elif saved.pieces != examples.pieces:
            raise StoreError(
                f"the store's text was split by {saved.library}, but this text by "
                f"{examples.library}, which gives other pieces; install {saved.library}, or "
                "ingest all the text into a new store"
            )

    def save_mixture(self, name: str, weights: dict[str, float] | None) -> None:
        """Save a mixture's weights under a name, or delete the mixture if they are None."""
        self.connection.driver.execute("DELETE FROM _mixtures WHERE name = ?", [name])
        if weights is not None:
            row = name, json.dumps(weights)
            insert = "INSERT INTO _mixtures VALUES (?, ?, ?)"
            self.connection.driver.execute(insert, (*row, checksum(*row)))

    def save_parameters(
        self, model: ModelRow, smoothing: str, order: int, parameters: Parameters | None
    ) -> None:
        """Save a model's tuned parameters for an estimator and order, or delete them if None."""
        key, execute = (model.id, smoothing, order), self.connection.driver.execute
        execute("DELETE FROM _parameters WHERE (model, smoothing, n) = (?, ?, ?)", key)
        if parameters is not None:
            row = *key, json.dumps(parameters), model.revision
            execute("INSERT INTO _parameters VALUES (?, ?, ?, ?, ?, ?)", (*row, checksum(*row[1:])))
