"""A real two-node Ray cluster, on loopback, with the dashboard and usage reporting off."""

import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from dial.jobs.cluster import loopback_environment
from harness import ROOT, dial, run, start, timeless, wait_until

TWO_NODES = """
import sys
from ray.cluster_utils import Cluster

cluster = Cluster()
for _ in range(2):
    cluster.add_node(num_cpus=1, include_dashboard=False, node_ip_address="127.0.0.1")
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in loopback_environment(tmp_path_factory.mktemp("home")).items():
            patch.setenv(name, value)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", TWO_NODES], **pipes) as cluster:
            address = cluster.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield address


def family(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def busy_workers():
    found = []
    for process in family(os.getpid()):
        with suppress(psutil.NoSuchProcess):
            found += [process] * "".join(process.cmdline()).startswith("ray::_work")
    return found


def assert_only_loopback(processes):
    ends = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            for connection in process.net_connections():
                ends |= {end.ip for end in (connection.laddr, connection.raddr) if end}
    assert ends
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in ends), ends


@pytest.fixture
def job(tmp_path, random_path):
    (tmp_path / "in.txt").write_text("".join(f"prompt {n}\n" for n in range(300)))
    options = ["--seed", 1, "-n", 80, "--regex", "[a-z ]{60}"]
    return ["batch", tmp_path / "in.txt", "-m", random_path, *options]


def test_a_batch_is_the_same_although_a_worker_is_killed(address, job):
    with start(*job, "--ray", address) as process:
        first = process.stdout.readline()
        wait_until(lambda: len(busy_workers()) == 2, "both nodes to work")
        busy_workers()[0].send_signal(signal.SIGKILL)
        assert_only_loopback(family(os.getpid())[1:])
        records = [json.loads(line) for line in (first, *process.stdout)]
    assert process.returncode == 0
    assert timeless(records) == timeless(dial(*job).lines)


def test_a_sweep_is_the_same(address, random_path):
    words = [
        "sweep",
        "-m",
        random_path,
        "go",
        "--seed",
        1,
        "-n",
        9,
        "--samples",
        40,
        "--format",
        "json",
    ]
    there, here = dial(*words, "--ray", address).json, dial(*words).json
    assert (timeless(there["runs"]), there["rows"]) == (timeless(here["runs"]), here["rows"])


def test_a_cluster_streams_its_results_and_stops_cancelled_work(address, endless):
    """One task holds both runs, and the second would take hours."""
    script = f"""
import ray
from dial import Run, Sampler
from dial.engine.runner import feed
from dial.jobs.cluster import connect
from harness import Path, load, wait_until

with load(Path({str(endless)!r})) as (model, engine), connect({address!r}, engine) as cluster:
    runs = [Run(model.prompt("go"), Sampler(), 1, tokens) for tokens in (3, 900_000)]
    steps = feed(cluster, enumerate(runs))
    print(next(steps)[1].result.finish)
    wait_until(lambda: ray.available_resources().get("CPU") == 1)
    steps.close()
    wait_until(lambda: ray.available_resources().get("CPU") == 2)
"""
    done = run([sys.executable, "-c", script], cwd=ROOT / "tests")
    assert (done.code, done.stdout) == (0, "length\n"), done.stderr


def test_tables_golds_votes_and_a_race_are_the_same(address, coin, tmp_path):
    (tmp_path / "q.csv").write_text("prompt,answer\n" + "go,heads\n" * 30)
    common = ["-m", coin, "--gold", "answer", "--vote", 3, "--seed", 1]
    for words in (["batch"], ["sweep", "--race", "--format", "json", "--prompts"]):
        there, here = (
            dial(*words, tmp_path / "q.csv", *common, *ray).lines
            for ray in (["--ray", address], [])
        )
        assert timeless(there) == timeless(here) != []
    dial("sweep", "go", "-m", coin, "-m", coin, "--ray", address).fails(2, "--ray", "-m")


def test_a_calibrated_batch_is_the_same(address, coin, tmp_path):
    preset = tmp_path / "coin.toml"
    cases = "prompt,answer\n" + "".join(f"{number},heads\n" for number in range(40))
    calibrate = ["calibrate", "-", "--gold", "answer", "-m", coin, "--save-preset", preset]
    assert dial(*calibrate, "--ray", address, "--format", "json", stdin=cases).json["coverage"] == 1
    batch = ["batch", "-", "--preset", preset, "--seed", 1]
    spread = dial(*batch, "--ray", address, stdin="a\nb\n").lines
    assert timeless(spread) == timeless(dial(*batch, stdin="a\nb\n").lines)
    assert [line["review"] for line in spread] == [False, False]


def test_a_local_cluster_listens_on_loopback_only(job):
    with start(*job, "--ray", "local") as process:
        first = process.stdout.readline()
        assert_only_loopback(family(process.pid))
        records = [json.loads(line) for line in (first, *process.stdout)]
        assert process.stderr.read() == b""
    assert timeless(records) == timeless(dial(*job).lines)


def test_a_wrong_address_is_refused_at_once(job):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dial(*job, "--ray", f"127.0.0.1:{closed.getsockname()[1]}").fails(1, "no Ray cluster")
    dial(*job, "--ray", "yes").fails(2, "HOST:PORT")


def test_without_the_extra_one_line_says_how_to_install_it():
    script = "import sys; sys.modules['ray'] = None; from dial_cli.main import main; main()"
    run([sys.executable, "-c", script, "batch", "-", "--ray", "local"]).fails(2, "dial-llm[ray]")


def test_a_judge_under_a_local_cluster_has_the_users_home(coin, tmp_path):
    (tmp_path / "judge.sh").write_text('grep -q heads && test -z "$RAY_USAGE_STATS_ENABLED"')
    words = ["sweep", "go", "-m", coin, "--temp", 0, "--check", "sh ~/judge.sh", "--ray", "local"]
    environment = {name: value for name, value in os.environ.items() if "RAY_" not in name}
    with start(*words, env=environment | {"HOME": str(tmp_path)}) as process:
        assert b"passed 100%" in process.stdout.read()
