import pytest

from harness import Machine, Model


@pytest.fixture
def model(tmp_path):
    with Model(tmp_path / "model.jsonl") as server:
        yield server
        server.shutdown()


@pytest.fixture
def machine(tmp_path, model):
    return Machine(tmp_path, model)
