import json
import shutil
import signal
import socket

import pytest

from dial.models.catalogue import catalogue
from harness import dial, shell, start, wait_until
from hub import Hub


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home folder, so that no model of the real user's is seen or touched."""
    for variable in ("OLLAMA_MODELS", "LLAMA_CACHE", "HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DIAL_HOME", str(tmp_path / "home/dial"))
    return tmp_path / "home"


@pytest.fixture
def hub(home, monkeypatch, model_saying):
    with Hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        hub.repositories["acme/Tiny-GGUF"] = {
            "mmproj-Q8_0.gguf": b"",
            "tiny-q8_0.gguf": model_saying("eight").read_bytes(),
            "tiny-Q4_K_M.gguf": model_saying("four").read_bytes(),
        }
        yield hub
        hub.flowing.set()
        hub.shutdown()


def weights_in(folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and path.stat().st_size > 999]


def say(model, **options):
    return dial("generate", "-m", model, "go", **options)


def test_a_repository_is_downloaded_once_and_then_needs_no_network(hub, home):
    first = say("acme/Tiny-GGUF")
    assert (first.stdout, "downloading" in first.stderr) == ("eight\n", True)
    assert weights_in(home) == ["tiny-q8_0.gguf"]
    hub.requests.clear()
    for name in ("acme/Tiny-GGUF", "acme/tiny-gguf:Q8_0"):
        again = say(name)
        assert (again.stdout, again.stderr, hub.requests) == ("eight\n", "", [])


def test_a_quant_is_chosen_in_any_letter_case(hub):
    assert say("acme/Tiny-GGUF:q4_k_m").stdout == "four\n"
    say("acme/Tiny-GGUF:Q4").fails(2, "Q4_K_M, Q8_0")


def test_failures_of_the_hub_are_one_line_and_a_retry_succeeds(hub, home):
    say("acme/nothing").fails(2, "acme/nothing")
    say("acme/Tiny-GGUF", env={"HF_HUB_OFFLINE": 1}).fails(1, "HF_HUB_OFFLINE")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        say("acme/Tiny-GGUF", env={"HF_ENDPOINT": endpoint}).fails(1, "network")
    shell("ulimit -f 50; dial models pull acme/Tiny-GGUF").fails(1, "cannot store", "too large")
    hub.gated.add("acme/Tiny-GGUF")
    say("acme/Tiny-GGUF").fails(1, "gated")
    assert weights_in(home) == []
    hub.gated.clear()
    assert say("acme/Tiny-GGUF").stdout == "eight\n"


def test_a_missing_file_or_mistyped_name_never_reaches_the_network(hub):
    say("acme/tiny.gguf").fails(2, "no file acme/tiny.gguf")
    say("smolm2-360m").fails(2, "smollm2-360m")
    assert hub.requests == []


def test_two_pulls_at_once_do_the_work_once(hub):
    hub.flowing.clear()
    pulls = [start("models", "pull", "acme/Tiny-GGUF") for _ in range(2)]
    wait_until(lambda: hub.downloads)
    hub.flowing.set()
    assert len({pull.communicate()[0] for pull in pulls}) == 1
    assert ([pull.returncode for pull in pulls], len(hub.downloads)) == ([0, 0], 1)


def test_ctrl_c_while_downloading_leaves_nothing(hub, home):
    hub.flowing.clear()
    with start("models", "pull", "acme/Tiny-GGUF") as pull:
        wait_until(lambda: hub.downloads)
        pull.send_signal(signal.SIGINT)
        assert pull.wait() == 130
    assert [p for p in (home / "dial").rglob("*") if p.is_file() and p.suffix != ".lock"] == []


def test_a_files_address_works_and_is_then_at_hand(hub):
    address = "https://huggingface.co/acme/Tiny-GGUF/blob/main/tiny-Q4_K_M.gguf"
    assert say(address).stdout == say(address).stdout == "four\n"
    assert len(hub.downloads) == 1


def test_a_download_that_breaks_goes_on(hub):
    names = [f"big-0000{n}-of-00002.gguf" for n in (1, 2)]
    hub.repositories["acme/Big"] = dict.fromkeys(names, b"GGUF" + bytes(24 * 2**20))
    hub.broken.add(names[0])
    hub.gated.add(names[1])
    dial("models", "pull", "acme/Big").fails(1, "gated")
    assert ("RANGE", names[0]) in hub.requests
    hub.gated.clear()
    hub.requests.clear()
    assert dial("models", "pull", "acme/Big").code == 0
    assert [path.rpartition("/")[2] for path in hub.downloads] == names[1:]


def ollama(home, model, **layers):
    """Store a model as Ollama does, and return its name."""
    store = home / ".ollama/models"
    manifest = store / "manifests/registry.ollama.ai/library/tiny/latest"
    for folder in (manifest.parent, store / "blobs"):
        folder.mkdir(parents=True, exist_ok=True)
    blobs = {"model": model.read_bytes()} | {kind: text.encode() for kind, text in layers.items()}
    for kind, data in blobs.items():
        (store / "blobs" / f"sha256-{kind}").write_bytes(data)
    listed = [
        {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{kind}"}
        for kind in blobs
    ]
    manifest.write_text(json.dumps({"layers": listed}))
    return "ollama:tiny"


def test_an_ollama_models_system_message_and_parameters_apply(home, coin):
    name = ollama(
        home,
        coin,
        system="Be brief.",
        params='{"temperature": 0.2, "repeat_last_n": 9, "stop": ["x"]}',
    )
    theirs = dial("generate", "-m", name, "go", "--recommended", "--format", "json").json
    assert (theirs["settings"]["temp"], theirs["settings"]["penalty_window"]) == (0.2, 9)
    ours = dial("generate", "-m", coin, "go", "--system", "Be brief.", "--format", "json").json
    assert theirs["prompt_tokens"] == ours["prompt_tokens"]
    say("tiny").fails(2, name)


def test_an_ollama_model_is_never_continued_raw_unasked(home, model_saying):
    model = model_saying("ok", template=None, after=b"o")
    name = ollama(home, model, template="[INST] {{ .Prompt }} [/INST]")
    say(name).fails(2, "--chat-template", "--raw")
    assert dial("generate", "-m", name, "go", "--raw").stdout == "ok\n"
    assert say(ollama(home, model, template="{{ .Prompt }}")).stdout == "ok\n"
    say(ollama(home, model, messages="[]")).fails(2, "messages")


@pytest.mark.parametrize("as_list", [False, True])
def test_ollamas_second_layout_is_read_and_comes_first(home, model_saying, as_list):
    ollama(home, model_saying("old"))
    store = home / ".ollama/models"
    shutil.copy(model_saying("new"), store / "blobs/sha256-new")
    body = {"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:new"}]}
    if as_list:
        (store / "blobs/sha256-build").write_text(json.dumps(body))
        builds = [("mlx", "safetensors", "a"), ("llamacpp", "gguf", "b"), ("ggml", "gguf", "build")]
        body = {
            "manifests": [
                {"runner": runner, "format": form, "digest": f"sha256:{digest}"}
                for runner, form, digest in builds
            ]
        }
    (store / "blobs/sha256-manifest").write_text(json.dumps(body))
    for name in ("ollama.com/library/tiny/latest", "ollama.com/me/b/1", "box%3A5000/me/c/1"):
        link = store / "manifests-v2" / name
        link.parent.mkdir(parents=True)
        link.symlink_to("../../../../blobs/sha256-manifest")
    listed = [row["name"] for row in dial("models", "list", "--format", "json").json["models"]]
    assert [name for name in listed if name.startswith("ollama:")] == [
        "ollama:box:5000/me/c:1",
        "ollama:tiny:latest",
        "ollama:me/b:1",
    ]
    assert say("ollama:tiny").stdout == "new\n"


def test_a_blob_that_only_ollama_can_load_gets_advice(home, model_saying):
    say(ollama(home, model_saying(architecture="gptoss"))).fails(2, "gptoss", "huggingface.co")


def test_lm_studio_is_found_through_its_pointer(home, model_saying, tmp_path):
    (folder := tmp_path / "moved/models/acme").mkdir(parents=True)
    shutil.copy(model_saying("found"), folder / "t.gguf")
    home.mkdir()
    (home / ".lmstudio-home-pointer").write_text(f"{tmp_path / 'moved'}\n")
    assert say("lmstudio:acme/t").stdout == "found\n"


def test_list_info_path_and_rm(hub, coin):
    path = dial("models", "pull", "acme/Tiny-GGUF").stdout
    assert dial("models", "path", "acme/Tiny-GGUF").stdout == path
    assert all(name in dial("models", "list").stdout for name in ["acme/tiny-gguf", *catalogue()])
    assert "llama" in dial("models", "info", "acme/Tiny-GGUF").stdout
    assert dial("models", "rm", "acme/Tiny-GGUF").code == 0
    dial("models", "path", "acme/Tiny-GGUF").fails(2, "not downloaded")
    dial("models", "rm", coin).fails(2, "did not store")
    assert coin.exists()


def test_a_split_model_loads_from_its_first_part(hub, model_saying):
    folder = model_saying("whole", split_max_tensors=5).parent
    first, second, third = sorted(folder.glob("*-of-00003.gguf"))
    hub.repositories["acme/split"] = {
        f"Q8_0/{p.name}": p.read_bytes() for p in (first, second, third)
    }
    assert say(first).stdout == say("acme/split").stdout == "whole\n"
    say(second).fails(2, first.name)
    third.unlink()
    say(first).fails(2, third.name)


@pytest.mark.parametrize(
    ("content", "identity"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:20], "cut short"),
        (lambda data: data[:2000], "cut short"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (lambda data: b"\n<!DOCTYPE html><html></html>", "web page"),
    ],
)
def test_a_bad_file_is_called_what_it_is(coin, content, identity):
    coin.write_bytes(content(coin.read_bytes()))
    say(coin).fails(2, identity)


def test_models_that_cannot_write_are_refused_by_name(model_saying, tmp_path):
    say(tmp_path).fails(2, "folder")
    say(model_saying(architecture="bert")).fails(2, "embedding", "bert")
    say(model_saying(metadata={"llama.pooling_type": 1})).fails(2, "embedding")
    say(model_saying(architecture="zebra")).fails(2, "zebra")


def test_an_odd_path_loads_and_is_shown_intact(model_saying, tmp_path):
    path = tmp_path / "modèles 模型" / "tiny [v2] :smile:.gguf"
    say(path).fails(2, path)
    path.parent.mkdir()
    assert say(model_saying("ok").rename(path)).stdout == "ok\n"


def test_other_tools_models_are_found_and_left_alone(home, model_saying):
    model, digest = model_saying("found"), "sha256:" + "ab" * 32
    places = {
        "ollama:llama3.2:3b": f".ollama/models/blobs/{digest.replace(':', '-')}",
        "lmstudio:acme/tiny/t-Q8_0": ".lmstudio/models/acme/tiny/t-Q8_0.gguf",
        "llamacpp:acme_t": ".cache/llama.cpp/acme_t.gguf",
        "hf:acme/tiny/t": ".cache/huggingface/hub/models--acme--tiny/snapshots/abc/t.gguf",
    }
    manifests = home / ".ollama/models/manifests/registry.ollama.ai/library/llama3.2"
    manifests.mkdir(parents=True)
    layer = {"mediaType": "application/vnd.ollama.image.model", "digest": digest}
    (manifests / "3b").write_text(json.dumps({"layers": [layer]}))
    (manifests / "broken").write_text("{")
    for place in places.values():
        (home / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(model, home / place)
    listed = dial("models", "list", "--format", "json").json["models"]
    assert {row["name"] for row in listed if row["path"]} >= set(places)
    for name in places:
        assert say(name).stdout == "found\n"
        dial("models", "rm", name).fails(2, "did not store")
    say("ollama:llama3.2:3").fails(2, "ollama:llama3.2:3b")
