import multiprocessing
import os
from functools import partial

import pytest
import torch
from filelock import FileLock

from facealbedo.core.files import FaceAlbedoError
from facealbedo.core.photo import PhotoError
from facealbedo.training import store
from facealbedo.training.store import Store, as_record


def noted_square(number, notes):
    "Leaves a file for each call, and refuses the numbers 4 to 8."
    (notes / f"{number}-{os.getpid()}").touch(exist_ok=False)
    if 4 <= number <= 8:
        raise PhotoError("refused")
    return as_record({"square": number**2})


@pytest.fixture
def squares(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SHARD_ITEMS", 4)
    return partial(Store, str(tmp_path), describe=partial(noted_square, notes=tmp_path))


def test_records_keep_their_order_across_short_and_empty_shards(squares):
    found = squares(range(14))
    expected = [number**2 for number in range(14) if not 4 <= number <= 8]
    assert [record["square"] for record in found] == found.column("square").tolist() == expected
    assert found.gather(torch.tensor([8, 0, 4]))["square"].tolist() == [169, 0, 81]
    assert found.skipped == {"refused": 5}


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_two_processes_share_the_work(squares, tmp_path):
    other = multiprocessing.get_context("fork").Process(target=squares, args=(range(40),))
    other.start()
    assert len(squares(range(40))) == 35
    other.join()
    assert other.exitcode == 0 and len(list(tmp_path.iterdir())) == 40


def test_nothing_usable_is_an_error_with_its_causes(squares):
    with pytest.raises(FaceAlbedoError, match="'refused': 4"):
        squares(range(4, 8))


def test_a_feature_that_another_process_is_deriving_is_left_until_last(squares):
    found, order = squares(range(9, 21)), []
    busy = FileLock(found._shards[0].with_suffix(".lock"))
    busy.acquire()

    def negated(records):
        order.append(records["square"][0])
        if len(order) == 2:
            busy.release()
        return -records["square"]

    assert found.derived("negated", negated).tolist() == [-(number**2) for number in range(9, 21)]
    assert order == [13**2, 17**2, 9**2]
