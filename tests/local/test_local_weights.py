from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from howsure import create_estimator, create_gate, fit_policy
from howsure._cli import main
from howsure.evals import evaluate
from howsure.local import LocalChatModel
from howsure.local._weights import default_weights
from tests.released.files import as_version_0_1

for package in ("gguf", "huggingface_hub", "platformdirs"):
    pytest.importorskip(package, reason="needs the local extra")

NAME = "smollm2-1.7b-instruct-q8_0.gguf"
PUBLISHED = "smollm2-1.7b-instruct-q4_k_m.gguf"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = SimpleNamespace(gguf=False, checkpoint=True, fault=None, requests=[], conversions=0)

    def download(repository, name, local_dir=None):
        hub.requests.append((repository, name))
        is_there = hub.gguf and name == PUBLISHED
        if not (is_there if repository.endswith("-GGUF") else hub.checkpoint):
            raise OSError("403")
        if local_dir:
            (local_dir / name).write_text("published")
        return str((local_dir or tmp_path) / name)

    def convert(folder, target):
        hub.conversions += 1
        target.write_text("converted")
        assert not (tmp_path / NAME).exists()
        if hub.fault:
            raise hub.fault

    monkeypatch.setenv("HOWSURE_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("howsure.local._convert.convert", convert)
    return hub


def test_the_publishers_file_is_preferred(hub, tmp_path, capsys):
    hub.gguf = True
    assert default_weights() == default_weights() == tmp_path / PUBLISHED
    assert (tmp_path / PUBLISHED).read_text() == "published"
    assert hub.requests == [("HuggingFaceTB/SmolLM2-1.7B-Instruct-GGUF", PUBLISHED)]
    assert capsys.readouterr().out == ""


def test_a_converted_file_is_kept_and_can_be_asked_for(hub):
    hub.gguf = True
    assert default_weights().read_text() == "published"
    assert default_weights(convert=True).read_text() == "converted"
    hub.requests.clear()
    assert (default_weights().read_text(), hub.requests) == ("converted", [])


@pytest.mark.parametrize(("fitted_on", "used_with"), [(NAME, PUBLISHED), (PUBLISHED, NAME)])
def test_a_policy_holds_for_one_of_the_files(hub, tmp_path, monkeypatch, fitted_on, used_with):
    monkeypatch.setattr("howsure.local._model._require_extra", lambda *packages: None)
    (tmp_path / fitted_on).touch()
    policy = fit_policy([True, False], [0.9, 0.1], estimator=create_estimator("local"))
    create_gate(create_estimator("local"), policy=policy, on_low="flag")
    (tmp_path / fitted_on).rename(tmp_path / used_with)
    for each in (policy, policy.model_copy(update={"setup": as_version_0_1(policy.setup)})):
        with pytest.raises(ValueError, match="model quantization was"):
            create_gate(create_estimator("local"), policy=each, on_low="flag")
    assert hub.requests == []


@pytest.mark.parametrize(("is_published", "quantization"), [(True, "Q4_K_M"), (False, None)])
def test_a_run_records_the_file_that_came(hub, tmp_path, monkeypatch, is_published, quantization):
    hub.gguf = is_published
    monkeypatch.setattr("howsure.local._model._require_extra", lambda *packages: None)
    monkeypatch.setattr(LocalChatModel, "_worker", lambda self: default_weights())
    reply = ChatResult(generations=[ChatGeneration(message=AIMessage("Answer: 1, 80%"))])
    monkeypatch.setattr(LocalChatModel, "_agenerate", AsyncMock(return_value=reply))
    (rows := tmp_path / "rows.csv").write_text("question,gold\nHow many?,1\n")
    evaluate(rows, "local", ["cot"], out=tmp_path / "run", dry_run=True)
    assert hub.requests == []
    run = evaluate(rows, "local", ["cot"], out=tmp_path / "run")
    assert run.describe("cot")["model"].get("quantization") == quantization


@pytest.mark.parametrize("command", ["score", "eval", "label"])
@pytest.mark.parametrize(("flag", "status"), [("--dry-run", 0), ("--method=suport", 1)])
def test_no_download_for_a_dry_run_or_a_typo(hub, tmp_path, monkeypatch, command, flag, status):
    monkeypatch.setattr("howsure.local._model._require_extra", lambda *packages: None)
    (rows := tmp_path / "rows.csv").write_text("question,gold\nHow many?,1\n")
    out = tmp_path / "out.jsonl"
    assert main([command, str(rows), "--out", str(out), "--model", "local", flag]) == status
    assert hub.requests == []


def test_a_warm_start_makes_no_request(hub):
    assert default_weights().read_text() == "converted"
    hub.requests.clear()
    assert default_weights().read_text() == "converted"
    assert hub.requests == []


def test_rivals_convert_once(hub):
    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(lambda _: default_weights().read_text(), range(4)))
    assert texts == ["converted"] * 4
    assert hub.conversions == 1


def test_an_interrupted_conversion_leaves_nothing_and_can_be_repeated(hub, tmp_path):
    hub.fault = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        default_weights()
    assert [file for file in tmp_path.iterdir() if file.suffix != ".lock"] == []
    hub.fault = None
    assert default_weights().read_text() == "converted"


def test_no_network_and_no_cache_is_one_clear_error(hub):
    hub.checkpoint = False
    with pytest.raises(ConnectionError, match="Connect to the network once"):
        default_weights()
