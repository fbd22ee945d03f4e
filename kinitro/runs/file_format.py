"""The SQLite file that holds a run: how one is made, and what a stranger's is held to."""

import re
import sqlite3
import zlib
from pathlib import Path

from kinitro.attachments import MAX_ATTACHMENT_BYTES
from kinitro.errors import KinitroError, one_line

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"KNTR")
WITHHELD_TABLE = (
    "CREATE TABLE withheld "
    "(rank INTEGER PRIMARY KEY, entrant_sha256 TEXT NOT NULL, results_sha256 TEXT NOT NULL)"
)
"""Only in one entrant's export: the hashes of the others."""
_SCHEMA = Path(__file__).with_name("schema.sql").read_text()
# A worker takes no larger call, so nothing larger could be replayed.
_MAX_UNPACKED_BYTES = MAX_ATTACHMENT_BYTES


def side_files(database: Path) -> list[Path]:
    """List the files that SQLite reads as part of a database, if they lie beside it."""
    return [database.with_name(f"{database.name}-{kind}") for kind in ("wal", "shm", "journal")]


def create_tables(database: sqlite3.Connection) -> None:
    """Start an empty file's first transaction, with the tables of a run."""
    database.executescript(
        f"PRAGMA journal_mode = MEMORY; PRAGMA application_id = {APPLICATION_ID};"
        f"PRAGMA user_version = {FORMAT_VERSION}; BEGIN; {_SCHEMA}"
    )


def require_format(database: sqlite3.Connection, path: Path) -> set[str]:
    """Refuse a file whose schema could run its own SQL in our queries. Return its tables' names."""
    [(application,)] = database.execute("PRAGMA application_id")
    [(version,)] = database.execute("PRAGMA user_version")
    if application != APPLICATION_ID:
        raise KinitroError(f"{path} was not written by kinitro")
    if version != FORMAT_VERSION:
        raise KinitroError(
            f"the run in {path} has format {version}, and this kinitro reads "
            f"format {FORMAT_VERSION}; upgrade kinitro"
        )
    expected = set(_plain(_SCHEMA).split(";")) - {""}
    rows = database.execute("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL")
    found = {_plain(str(sql)): (kind, str(name).lower()) for kind, name, sql in rows}
    for sql, (kind, name) in found.items():
        # Someone's own table or view for analysis is never read, unless it hides one of SQLite's.
        unread = kind in ("table", "view") and not re.match(r"json|pragma_|withheld$", name)
        if not unread and sql not in {*expected, _plain(WITHHELD_TABLE)}:
            raise KinitroError(
                one_line(f"{path} has a {kind} {name} that kinitro did not write; drop it")
            )
    if missing := sorted(expected - found.keys()):
        raise KinitroError(f"{path} is edited: it lacks kinitro's {missing[0].partition('(')[0]}")
    return {name for _, name in found.values()}


def _plain(sql: str) -> str:
    """Drop comments and spacing, which may differ between releases."""
    spaced = " ".join(re.sub(r"--.*", "", sql).split())
    return re.sub(r" ?([(),;]) ?", r"\1", spaced)


def unpacked(packed: object) -> bytes:
    """Decompress a stored value, up to a limit. Raises `zlib.error`."""
    if not isinstance(packed, bytes):
        raise zlib.error("a value to decompress is not a blob")
    stream = zlib.decompressobj()
    content = stream.decompress(packed, _MAX_UNPACKED_BYTES)
    if not stream.eof:
        raise zlib.error(
            f"a value is cut short, or would decompress to over {_MAX_UNPACKED_BYTES >> 20} MiB"
        )
    return content
