"""The corner cases, bug reports and models beside the checkout, under each instruction set."""

import pytest
from shared_cases import CORNERS, MODELS, REPORTS, check_corner, check_model, check_report
from support import instruction_sets, reloaded

import ferrule

each_isa = pytest.mark.parametrize("isa", instruction_sets())


def test_the_data_is_there(shared):
    assert CORNERS
    assert MODELS
    assert REPORTS


def engines(path, isa, folder, monkeypatch):
    """The model's engine, and then that of its saved file."""
    monkeypatch.setenv("FERRULE_ISA", isa)
    engine = ferrule.build(path)
    assert engine.report.target.split()[:2] == ["cpu", isa]
    return [engine, reloaded(engine, folder)]


@each_isa
@pytest.mark.parametrize("name", CORNERS)
def test_corner(name, isa, shared, tmp_path, monkeypatch):
    for engine in engines(shared / "corners" / name / "model.onnx", isa, tmp_path, monkeypatch):
        check_corner(name, engine)


@each_isa
@pytest.mark.parametrize("name", REPORTS)
def test_report(name, isa, shared, tmp_path, monkeypatch):
    for engine in engines(shared / "reports" / name / "model.onnx", isa, tmp_path, monkeypatch):
        check_report(name, engine)


@each_isa
@pytest.mark.parametrize("name", MODELS)
def test_model(name, isa, shared, tmp_path, monkeypatch):
    for engine in engines(shared / "models" / MODELS[name]["file"], isa, tmp_path, monkeypatch):
        check_model(name, engine)
