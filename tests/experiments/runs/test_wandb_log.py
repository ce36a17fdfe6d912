"""wandb: offline runs are read back, and the real agent runs against a stand-in on 127.0.0.1."""

import gzip
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

BIN = Path(sys.executable).parent


@pytest.fixture
def run(tmp_path):
    """Runs a program as a user with no wandb login, and returns its standard output."""
    env = {name: value for name, value in os.environ.items() if name != "WANDB_MODE"}
    env |= {"NETRC": str(tmp_path / "netrc"), "PATH": f"{BIN}{os.pathsep}{env['PATH']}"}
    env |= {f"WANDB_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "CACHE", "DATA")}

    def start(program, *words, cwd=None, **variables):
        command = [BIN / program, *words]
        done = subprocess.run(
            command, env=env | variables, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=240
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return start


def read_back(run, folder):
    """The configuration and the history of the one offline run in a folder."""
    (path,) = Path(folder).glob("wandb/offline-run-*")
    records = [json.loads(line) for line in run("wandb", "leet", "inspect", "--json", str(path)).splitlines()]

    config = {}
    for record in records:
        config |= (record.get("config") or record.get("run", {}).get("config", {})).get("update", {})
    return config, [record["history"]["item"] for record in records if "history" in record]


def test_train_is_tracked_offline_without_a_prompt(run):
    words = [
        "train",
        "--agent",
        "cnn",
        "--out",
        "run",
        "--steps=32",
        "--batch_size=2",
        "--episodes=8",
        "--env.slots=3",
        "--json",
    ]
    printed = json.loads(run("beam-align", *words))
    config, history = read_back(run, "run")
    assert (config["agent"], config["steps"], config["env.slots"], config["env.tx_power_dbm"]) == ("cnn", 32, 3, 15)
    losses = [[row["train/step"], pytest.approx(row["train/loss"], rel=1e-3)] for row in history if "train/loss" in row]
    assert losses == printed["training"]["losses"]
    assert [row["by_slot/gain"] for row in history if "by_slot/gain" in row] == printed["gain_by_slot"]
    assert [history[-1][name] for name in ("reward", "gain", "probes")] == [
        printed[name] for name in ("reward", "gain", "probes")
    ]
    assert history[-1]["validation/reward"] == printed["validation"]["reward"]
    assert all(history[-1][name] == printed[name] for name in ("snr_db", "spectral_efficiency", "top4", "flops"))


def test_the_leaderboard_is_a_table_and_tracking_can_be_off(run):
    words = ["leaderboard", "--only", "power-ratio", "--episodes=8", "--json"]
    run("beam-align", *words, "--wandb=off")
    assert not Path("wandb").exists()
    rows = json.loads(run("beam-align", *words))["rows"]
    table = json.loads(next(Path("wandb").glob("offline-run-*/files/media/table/*.json")).read_text())
    assert [line[table["columns"].index("reward")] for line in table["data"]] == [row["reward"] for row in rows]
    assert read_back(run, ".")[1][-1]["power-ratio/gain"] == rows[1]["gain"]


def test_wandb_disabled_is_obeyed(run):
    run("wandb", "disabled")
    run("beam-align", "evaluate", "--agent", "random", "--episodes=4")
    assert not list(Path().rglob("offline-run-*"))


class StandIn(BaseHTTPRequestHandler):
    """As much of wandb's GraphQL as an agent and its runs need. It hands out the first trial of a grid."""

    def do_POST(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(gzip.decompress(content) if self.headers["Content-Encoding"] == "gzip" else content)
        query, variables, server = request.get("query", ""), request.get("variables") or {}, self.server
        project = {"id": "p", "name": "beam-align", "entity": {"id": "e", "name": "me"}}
        data = {"viewer": {"id": "u", "entity": "me", "username": "me", "flags": "{}", "teams": {"edges": []}}}
        if "files" in request:
            server.history += map(json.loads, request["files"].get("wandb-history.jsonl", {}).get("content", []))
        elif "upsertSweep" in query:
            server.config = variables["config"]
            data = {"upsertSweep": {"sweep": {"name": "grid", "project": project}, "configValidationWarnings": []}}
        elif "createAgent" in query:
            data = {"createAgent": {"agent": {"id": "agent"}}}
        elif "agentHeartbeat" in query:
            sweep = yaml.safe_load(server.config)
            args = {name: {"value": spec["values"][0]} for name, spec in sweep["parameters"].items()}
            commands = (
                []
                if server.started
                else [{"type": "run", "run_id": "trial", "program": sweep["program"], "args": args}]
            )
            server.started, data = (
                True,
                {"agentHeartbeat": {"agent": {"id": "agent"}, "commands": json.dumps(commands)}},
            )
        elif "upsertBucket" in query:
            data = {
                "upsertBucket": {
                    "bucket": {"id": "r", "name": variables.get("name"), "project": project},
                    "inserted": True,
                }
            }
        elif "createRunFiles" in query:
            data = {"createRunFiles": {"runID": "r", "uploadHeaders": [], "files": []}}
        elif re.search(r"\bsweep\(", query):
            data = {
                "project": {
                    "sweep": {
                        "id": "s",
                        "name": "grid",
                        "state": "RUNNING",
                        "config": server.config,
                        "runs": {"edges": []},
                    }
                }
            }
        elif "viewer" not in query:
            data = {}
        body = json.dumps({"data": data}).encode()
        self.send_response(server.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def handle(self):
        self.server.requests += 1
        super().handle()

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.history, server.started, server.status, server.requests = [], False, 200, 0
        server.login = {"WANDB_BASE_URL": f"http://127.0.0.1:{server.server_port}", "WANDB_API_KEY": "0" * 40}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_the_real_wandb_agent_runs_a_shipped_sweep(run, server, root, tmp_path, cli):
    variables = server.login | {"WANDB_DIR": str(tmp_path), "WANDB_ENTITY": "me", "WANDB_PROJECT": "beam-align"}
    Path("experiments").mkdir()
    Path("experiments/run.py").write_text((root / "experiments/run.py").read_text())
    run("wandb", "sweep", str(root / "experiments/sweeps/tx_power.yaml"), **variables)
    run("wandb", "agent", "--count", "1", "me/beam-align/grid", **variables)
    assert server.history[-1]["gain"] == cli("evaluate", "--agent", "power-ratio", "--env.tx_power_dbm=10")["gain"]


def test_a_failing_server_costs_no_result(run, server):
    server.status = 500
    printed = json.loads(
        run("beam-align", "evaluate", "--agent", "random", "--episodes=4", "--out", "run", "--json", **server.login)
    )
    assert json.loads(Path("run/result.json").read_text())["figures"]["gain"] == printed["gain"]
    assert read_back(run, "run")[1][-1]["gain"] == printed["gain"]


@pytest.mark.parametrize("mode", ["auto", "offline"])
def test_an_offline_run_contacts_nobody(run, server, mode):
    """Error reporting is on, as users have it. Every address that wandb knows leads to the stand-in."""
    address = server.login["WANDB_BASE_URL"]
    variables = {
        "WANDB_ERROR_REPORTING": "true",
        "WANDB_BASE_URL": address,
        "HTTP_PROXY": address,
        "HTTPS_PROXY": address,
    }
    code = f"""
import os, wandb
from wandb.analytics.opentelemetry.opentelemetry_proxy import OpenTelemetryProxy
from wandb.sdk.lib.service import service_process
from beam_align.experiments.run import main

def record(event):
    open("events", "a").write(event + " ")

def start(*arguments, real=service_process.start, **keywords):
    record("service:" + os.environ["WANDB_ERROR_REPORTING"])
    os.environ["WANDB_ERROR_REPORTING"] = "false"  # whatever the product did
    return real(*arguments, **keywords)

def make(cls, settings, pid=None):
    record("" if settings._offline else "telemetry")

service_process.start, OpenTelemetryProxy.from_settings = start, classmethod(make)
main(["evaluate", "--agent", "random", "--episodes=2", "--wandb={mode}"])
"""
    run("python", "-c", code, **variables)
    assert Path("events").read_text().split() == ["service:false"]
    assert list(Path().glob("wandb/offline-run-*"))
    assert server.requests == 0
