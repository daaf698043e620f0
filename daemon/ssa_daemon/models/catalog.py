"""The models in the store: their files, and enough about each to list it without compiling."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import astuple, dataclass
from typing import Any

from ssa_daemon import metrics
from ssa_daemon.errors import NotFoundError
from ssa_daemon.models.options import LoadOptions
from ssa_daemon.storage.store import Store

_COLUMNS = (
    "id, name, method, species_count, channel_count, molecules_per_unit, dialect, max_pending"
)
_NOW = "(SELECT coalesce(max(last_used), 0) + 1 FROM models)"


@dataclass(frozen=True)
class ModelRecord:
    id: str
    name: str
    method: str
    species_count: int
    channel_count: int
    options: LoadOptions

    @classmethod
    def from_row(cls, row: Any) -> ModelRecord:
        model_id, name, method, species_count, channel_count, *options = row
        return cls(model_id, name, method, species_count, channel_count, LoadOptions(*options))


class Catalog:
    def __init__(self, store: Store, max_models: int, max_bytes: int) -> None:
        self._store = store
        self._max_models = max_models
        self._max_bytes = max_bytes
        self.count = len(self.records())
        metrics.STORED_MODELS.set_function(lambda: self.count)

    def records(self) -> list[ModelRecord]:
        """The most recently used first."""
        with self._store.transaction() as database:
            rows = database.execute(f"SELECT {_COLUMNS} FROM models ORDER BY last_used DESC")
            return [ModelRecord.from_row(row) for row in rows]

    def size(self, model_id: str) -> int:
        return int(self._row("length(content)", model_id)[0])

    def read(self, model_id: str) -> tuple[ModelRecord, bytes]:
        *record, content = self._row(f"{_COLUMNS}, content", model_id)
        return ModelRecord.from_row(record), content

    def save(self, record: ModelRecord, content: bytes, in_use: Collection[str]) -> None:
        """Adds or updates a model, then forgets the least recently used that no longer fit."""
        *facts, options = astuple(record)
        values = f"(?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, {_NOW})"
        with self._store.transaction() as database:
            database.execute(
                f"INSERT INTO models ({_COLUMNS}, last_used) VALUES {values} "
                f"ON CONFLICT (id) DO UPDATE SET ({_COLUMNS}, last_used) = {values}",
                (*facts, *options),
            )
            database.execute(
                "INSERT OR IGNORE INTO model_files VALUES (?, ?)", (record.id, content)
            )
            sizes = database.execute(
                "SELECT id, length(content) FROM models JOIN model_files USING (id) "
                "ORDER BY last_used"
            ).fetchall()
            count, total = len(sizes), sum(size for _, size in sizes)
            for model_id, size in sizes[:-1]:
                if (count > self._max_models or total > self._max_bytes) and model_id not in in_use:
                    database.execute("DELETE FROM models WHERE id = ?", (model_id,))
                    count, total = count - 1, total - size
        self.count = count

    def mark_used(self, model_id: str) -> None:
        with self._store.transaction() as database:
            database.execute(f"UPDATE models SET last_used = {_NOW} WHERE id = ?", (model_id,))

    def delete(self, model_id: str) -> None:
        with self._store.transaction() as database:
            if not database.execute("DELETE FROM models WHERE id = ?", (model_id,)).rowcount:
                raise _not_found(model_id)
        self.count -= 1

    def _row(self, columns: str, model_id: str) -> Any:
        with self._store.transaction() as database:
            query = f"SELECT {columns} FROM models JOIN model_files USING (id) WHERE id = ?"
            if row := database.execute(query, (model_id,)).fetchone():
                return row
        raise _not_found(model_id)


def _not_found(model_id: str) -> NotFoundError:
    return NotFoundError(f"no model has the id {model_id[:80]!r}; load it first")
