import subprocess
import sys

import pytest
from langchain_core.messages import FunctionMessage, HumanMessage, ToolMessage

from howsure._model.configure import _has_structured_output
from howsure.local import LocalChatModel


@pytest.fixture
def stub(tmp_path):
    file = tmp_path / "stub.gguf"
    file.write_bytes(b"GGUF, but no more than that")
    return file


@pytest.fixture
def installed(monkeypatch):
    monkeypatch.setattr("howsure.local._model.find_spec", lambda name: object())


def test_importing_loads_no_optional_package():
    code = (
        "import sys, howsure.local;"
        "print(sorted({'llama_cpp', 'gguf', 'huggingface_hub'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("howsure.local._model.find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"pip install 'howsure\[local\]'"):
        LocalChatModel()


def test_a_bad_path_fails_at_construction(tmp_path):
    with pytest.raises(FileNotFoundError, match="no model file"):
        LocalChatModel(path=tmp_path / "x.gguf")
    (tmp_path / "x.gguf").write_text("<html>")
    with pytest.raises(ValueError, match="not a GGUF file"):
        LocalChatModel(path=str(tmp_path / "x.gguf"))


@pytest.mark.parametrize("fields", [{"temperature": -1}, {"max_tokens": 0}, {"n_ctx": 9}])
def test_bad_settings_fail_at_construction(installed, fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        LocalChatModel(**fields)


def test_a_damaged_file_fails_to_load_quietly(stub, capfd):
    pytest.importorskip("llama_cpp", reason="needs the local extra")
    with pytest.raises(ValueError, match="damaged"):
        LocalChatModel(path=stub).load()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (HumanMessage([{"type": "image", "base64": "AA==", "mime_type": "image/png"}]), "image"),
        (ToolMessage([{"type": "audio", "url": "a.wav"}], tool_call_id="1"), "audio"),
        (FunctionMessage("4", name="add"), "FunctionMessage"),
    ],
)
def test_what_the_model_cannot_read_is_refused(installed, stub, message, cause):
    with pytest.raises(ValueError, match=cause):
        LocalChatModel(path=stub).invoke([message])


def test_alternatives_need_log_probabilities(installed, stub):
    with pytest.raises(ValueError, match="needs logprobs=True"):
        LocalChatModel(path=stub).invoke("Hello", top_logprobs=3)


def test_estimators_do_not_take_it_for_a_model_with_structured_output(installed, stub):
    assert not _has_structured_output(LocalChatModel(path=stub))
