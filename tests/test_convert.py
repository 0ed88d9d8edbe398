"""Converting safetensors to GGUF: what the converted model computes, and what is refused."""

import hashlib

import numpy as np
import pytest

import tiny_smollm3
from dial import InputError
from dial.models import convert
from dial.models.checkpoint import Checkpoint
from dial.text.prompt import Prompt
from harness import dial, load
from hub import Hub
from tiny_smollm3 import IDS, INDEX, SHARDS

REPO = "acme/Tiny3"
TOKENS = list(b"The river rose all night, and by morning")
NORM = "model.norm.weight"
TOLERANCE = 0.3  # for Q8_0's rounding, in logits whose standard deviation is 1


def serve(hub, repository):
    hub.repositories[REPO] = {
        name: tiny_smollm3.encoded(name, content) for name, content in repository.items()
    }


def pull(hub, home):
    environment = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": 0, "NO_PROXY": "127.0.0.1"}
    return dial("models", "pull", REPO, env=environment | {"DIAL_HOME": home, "HF_HOME": home})


@pytest.fixture(scope="module")
def hub():
    with Hub() as hub:
        yield hub
        hub.shutdown()


@pytest.fixture(scope="module")
def pulled(hub, tmp_path_factory):
    """The path of the tiny model, after `dial models pull` has converted it."""
    home = tmp_path_factory.mktemp("home")
    serve(hub, tiny_smollm3.repository())
    done = pull(hub, home)
    assert done.code == 0, done.stderr
    (path,) = home.rglob("*.gguf")
    assert not list(home.rglob("*.safetensors"))
    return path


@pytest.fixture
def repository():
    return tiny_smollm3.repository()


@pytest.fixture
def converted(repository, tmp_path):
    """A function that converts `repository`. Each file that it asks for appears in `tmp_path`."""

    def fetch(name):
        path = tmp_path / name
        path.write_bytes(tiny_smollm3.encoded(name, repository[name]))
        return path

    def run():
        target = tmp_path / "model.gguf"
        convert.convert(REPO, Checkpoint(repository, fetch), target, lambda *_: None)
        return target

    return run


@pytest.fixture
def refused_early(converted, tmp_path):
    """A function that expects a refusal for this reason, with no weights fetched or written."""

    def check(reason):
        with pytest.raises(InputError, match=f"cannot convert {REPO}: .*{reason}"):
            converted()
        assert {path.suffix for path in tmp_path.iterdir()} <= {".json", ".jinja"}

    return check


def logits_of(path):
    """llama.cpp's logits after each of `TOKENS`."""
    with load(path) as (_, engine):
        prompts = [Prompt.of(TOKENS[: end + 1]) for end in range(len(TOKENS))]
        return np.array([engine.row(engine.tree.prefix_for(each)).logits for each in prompts])


def test_a_sharded_smollm3_gives_the_logits_of_a_plain_forward_pass(pulled):
    ours = logits_of(pulled)
    assert np.abs(ours - tiny_smollm3.logits(TOKENS)).max() < TOLERANCE
    with_rope_in_every_layer = tiny_smollm3.logits(TOKENS, rope_layers=[1] * 5)
    assert np.abs(ours - with_rope_in_every_layer).max() > 2 * TOLERANCE


@pytest.mark.parametrize("tied", [True, False])
def test_an_output_layer_is_used_only_if_the_embeddings_are_not_tied(repository, converted, tied):
    output = -tiny_smollm3.weights()["model.embed_tokens.weight"]
    repository["config.json"]["tie_word_embeddings"] = tied
    repository[SHARDS[1]]["lm_head.weight"] = output
    repository[INDEX]["weight_map"]["lm_head.weight"] = SHARDS[1]
    expected = tiny_smollm3.logits(TOKENS, output=None if tied else output)
    assert np.abs(logits_of(converted()) - expected).max() < TOLERANCE


def test_text_is_split_as_smollm3_splits_it_and_gets_no_bos(pulled):
    with load(pulled) as (model, engine):
        assert model.prompt("1234", raw=True).tokens == (IDS["123"], ord("4"))
        vocabulary = engine.info.vocabulary
        assert vocabulary.tokenize("river") == [IDS["river"]]
        assert vocabulary.ends == [IDS["<|im_end|>"]]
        for tag in ("<think>", "<tool_call>"):
            assert vocabulary.tokenize(f"a{tag}") == [ord("a"), IDS[tag]]
            assert vocabulary.text(IDS[tag]) == tag.encode()
        assert vocabulary.tokenize("<|im_start|>") == list(b"<|im_start|>")


def test_a_chat_template_in_its_own_file_wins(repository, converted):
    repository["tokenizer_config.json"]["chat_template"] = "older"
    with load(converted()) as (model, _):
        expected = (IDS["<|im_start|>"], *b"Hi", IDS["<|im_end|>"], *"─".encode())
        assert model.prompt("Hi").tokens == expected


def test_one_file_converts_as_its_shards_do(repository, converted, pulled):
    del repository[INDEX]
    repository["model.safetensors"] = repository.pop(SHARDS[0]) | repository.pop(SHARDS[1])
    assert converted().read_bytes() == pulled.read_bytes()


def test_settings_that_are_left_out_take_the_defaults_of_transformers(
    repository, converted, pulled
):
    for key in ("no_rope_layers", "no_rope_layer_interval", "tie_word_embeddings", "layer_types"):
        del repository["config.json"][key]
    assert converted().read_bytes() == pulled.read_bytes()


def test_a_tokenizer_as_large_as_smollm3s_is_read(repository, converted):
    repository["tokenizer.json"]["comment"] = " " * 17 * 2**20
    assert converted().exists()


def test_smollm2_converts_to_the_file_that_resume_files_know(real_path):
    """This tries the converter only where the model is not stored yet, as in CI."""
    digest = hashlib.sha256(real_path.read_bytes()).hexdigest()
    assert digest == "75f22e0462ba1754d23df90d710327a980018a10d312b357c4a61c77bf8a67d9"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"architectures": ["Qwen2ForCausalLM"]}, "architecture differs"),
        ({"architectures": ["LlamaForCausalLM"]}, "layers without RoPE"),
        ({"no_rope_layers": [1, 1, 0, 1, 1]}, "layers without RoPE"),
        ({"no_rope_layers": None, "no_rope_layer_interval": 2}, "layers without RoPE"),
        ({"rope_scaling": {"type": "yarn", "factor": 2.0}}, "RoPE differs"),
        ({"partial_rotary_factor": 0.5}, "RoPE differs"),
        ({"use_sliding_window": True, "sliding_window": 16}, "window differs"),
        ({"layer_types": ["sliding_attention"] * 5}, "window differs"),
        ({"hidden_act": "gelu"}, "activation differs"),
        ({"head_dim": 64}, "head size differs"),
        ({"attention_bias": True}, "biases differs"),
        ({"vocab_size": 300}, "vocabulary differs"),
        ({"tie_word_embeddings": False}, "lacks the tensor lm_head"),
        ({"hidden_size": "wide"}, "unexpected value"),
    ],
)
def test_an_unfamiliar_network_is_refused_early(repository, refused_early, change, reason):
    repository["config.json"] |= change
    refused_early(reason)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"pre_tokenizer": {"type": "Whitespace"}}, "tokenizer differs"),
        ({"normalizer": {"type": "NFC"}}, "tokenizer differs"),
        ({"model": {"type": "BPE", "ignore_merges": False}}, "tokenizer differs"),
        ({"added_tokens": [{"content": "<think>", "rstrip": True}]}, "tokenizer differs"),
        ({"post_processor": {"type": "TemplateProcessing", "single": ["BOS", "A"]}}, "BOS"),
    ],
)
def test_an_unfamiliar_tokenizer_is_refused_early(repository, refused_early, change, reason):
    repository["tokenizer.json"] |= change
    refused_early(reason)


def test_a_llama_with_another_familys_tokenizer_is_refused_early(repository, refused_early):
    config = repository["config.json"]
    config["architectures"] = ["LlamaForCausalLM"]
    del config["no_rope_layers"], config["no_rope_layer_interval"]
    refused_early("tokenizer differs")


def test_an_unfamiliar_tensor_in_the_index_is_refused_early(repository, refused_early):
    repository[INDEX]["weight_map"]["model.layers.0.self_attn.q_norm.weight"] = SHARDS[0]
    refused_early("q_norm.weight' is unfamiliar")


@pytest.mark.parametrize("form", ["../{}", "{tmp}/{}", "sub/{}", "sub\\{}", "{}.bin"])
def test_a_shards_name_is_never_taken_as_a_path(repository, refused_early, tmp_path, form):
    shard = form.format("x.safetensors", tmp=tmp_path)
    repository[shard] = b""
    repository[INDEX]["weight_map"][NORM] = shard
    refused_early("not a shard")


def test_a_missing_shard_is_refused_early(repository, refused_early):
    del repository[SHARDS[1]]
    refused_early(SHARDS[1])


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda held: {}, "lacks the tensor"),
        (lambda held: held | {NORM: np.ones(128, np.float32)}, "in two shards"),
        (lambda held: {name: each.T for name, each in held.items()}, "type or shape"),
        (lambda held: tiny_smollm3.encoded(SHARDS[1], held)[:-256], "damaged"),
    ],
)
def test_a_shard_that_is_not_as_described_is_refused(repository, converted, spoil, reason):
    repository[SHARDS[1]] = spoil(repository[SHARDS[1]])
    with pytest.raises(InputError, match=reason):
        converted()


def test_a_refusal_is_one_line_and_downloads_only_the_config(hub, repository, tmp_path):
    repository["config.json"]["sliding_window"] = 16
    serve(hub, repository)
    hub.requests.clear()
    pull(hub, tmp_path).fails(2, "attention window", "SmolLM2 and SmolLM3", "GGUF")
    assert hub.downloads == [f"/{REPO}/resolve/main/config.json"]
