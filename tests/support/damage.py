"""Damages SQLite files as a failing card would."""

import sqlite3
from contextlib import closing

PAGE = 4096


def execute(path, statement, *values):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement, values).fetchall()


def root_page(path, name):
    """Of a table or an index, counted from 0."""
    return execute(path, "SELECT rootpage - 1 FROM sqlite_master WHERE name = ?", name)[0][0]


def ruin_page(path, page):
    with path.open("r+b") as file:
        file.seek(page * PAGE)
        file.write(b"\xa5" * PAGE)


def replace_bytes(path, old, new):
    data = path.read_bytes()
    assert old in data and len(old) == len(new)
    path.write_bytes(data.replace(old, new))
