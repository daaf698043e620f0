"""Whatever happens to ssa.sqlite, the daemon says what to do, and repeats no random numbers."""

import shutil

import pytest

from ssa_daemon.errors import StartError, StorageError
from ssa_daemon.storage.store import open_store
from ssa_daemon.storage.streams import Streams
from tests.daemon.models import BIRTH_DEATH
from tests.support.daemon import refused
from tests.support.damage import PAGE, execute, root_page, ruin_page

ADVICE = "remove ssa.sqlite and any ssa.sqlite-wal"


def draw(folder):
    with open_store(folder) as store:
        return Streams(store).draw("a", 10)


@pytest.mark.long
def test_a_damaged_page_stops_the_start_with_advice_that_works(start_daemon):
    daemon = start_daemon(backend="cpu")
    before = daemon.run(daemon.load(BIRTH_DEATH))
    daemon.stop()
    path = daemon.state_dir / "ssa.sqlite"
    ruin_page(path, root_page(path, "models"))

    assert daemon.start(wait=False).process.wait(60) == 1
    said = daemon.log_path.read_text()
    assert ADVICE in said and "Traceback" not in said

    path.unlink()
    daemon.start()
    assert daemon.run(daemon.load(BIRTH_DEATH)).seed != before.seed

    execute(path, "PRAGMA wal_checkpoint(TRUNCATE)")
    ruin_page(path, root_page(path, "streams"))
    execute(path, "UPDATE models SET last_used = 9")  # the daemon then drops its cached pages
    with refused("RESOURCE_EXHAUSTED", "storage", ADVICE):
        daemon.run(daemon.load(BIRTH_DEATH), stream="another")


def test_every_damaged_page_is_found_at_the_start(tmp_path):
    draw(tmp_path)
    path = tmp_path / "ssa.sqlite"
    intact = path.read_bytes()
    for page in range(len(intact) // PAGE):
        path.write_bytes(intact)
        ruin_page(path, page)
        with pytest.raises(StartError, match=ADVICE), open_store(tmp_path):
            pass


def test_no_changed_byte_of_a_stream_repeats_a_range(tmp_path):
    seed, _ = draw(tmp_path)
    path = tmp_path / "ssa.sqlite"
    intact, end = path.read_bytes(), (root_page(path, "streams") + 1) * PAGE
    for place in range(end - 30, end):
        path.write_bytes(intact[:place] + bytes([intact[place] ^ 1]) + intact[place + 1 :])
        try:
            new_seed, first = draw(tmp_path)
        except (StartError, StorageError) as error:
            assert ADVICE in str(error)
        else:
            assert new_seed != seed or first >= 10


def test_a_lost_write_ahead_log_repeats_no_range(tmp_path):
    draw(tmp_path / "state")
    with open_store(tmp_path / "state") as store:
        seed, first = Streams(store).draw("a", 10)
        lost = shutil.ignore_patterns("*-wal", "*-shm")
        shutil.copytree(tmp_path / "state", tmp_path / "after", ignore=lost)
    new_seed, new_first = draw(tmp_path / "after")
    assert new_seed == seed and new_first >= first + 10
