"""The benchmark networks on the stand-in for a GPU."""

import pytest
from comparison import SEVEN, exported, floats
from standin import TOLERANCES, _on_the_standin, steps_off_the_gpu  # noqa: F401
from support import assert_close, ort_session, run_engine
from test_networks import text

import ferrule


@pytest.mark.parametrize("name", SEVEN)
def test_runs_wholly_on_the_gpu(name, tmp_path):
    notices = []
    engine = ferrule.build(
        exported(name), device="cuda", precision="fp16", on_notice=notices.append
    )
    assert not notices
    try:
        assert not steps_off_the_gpu(engine, tmp_path)
    finally:
        (tmp_path / "saved.engine").unlink()
    feeds = {"image": floats(1, 3, 224, 224)} if engine.inputs[0].name == "image" else text(1, 128)
    expected = ort_session(exported(name)).run(None, feeds)
    assert_close(run_engine(engine, feeds), expected, 3 * TOLERANCES["fp16"])
