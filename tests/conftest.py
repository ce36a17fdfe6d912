import json
import os
from pathlib import Path

# wandb may reach nothing but this machine, in this process and in every one that a test starts.
for name in [name for name in os.environ if name.startswith("WANDB_")]:
    del os.environ[name]
os.environ.update(
    WANDB_MODE="disabled",
    WANDB_ERROR_REPORTING="false",
    WANDB__DISABLE_STATS="true",
    WANDB__DISABLE_META="true",
    WANDB__DISABLE_MACHINE_INFO="true",
    WANDB_BASE_URL="http://127.0.0.1:9",
    WANDB__STATS_COREWEAVE_METADATA_BASE_URL="http://127.0.0.1:9",
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
)

import numpy as np  # noqa: E402
import pytest  # noqa: E402
from scipy.io import savemat  # noqa: E402

from beam_align.experiments.run import main  # noqa: E402
from beam_env import make_settings  # noqa: E402
from beam_env.vector import make_batch  # noqa: E402

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside data is not here")
    return folder


@pytest.fixture
def cli(capsys):
    """Runs a command that must succeed, and returns its JSON."""

    def run(*words):
        status = main([*map(str, words), "--json"])
        output = capsys.readouterr()
        assert status == 0, output.err
        return json.loads(output.out)

    return run


@pytest.fixture
def refused(capsys):
    """Runs a command that must fail, and returns its last line."""

    def run(*words):
        status = main(list(map(str, words)))
        output = capsys.readouterr()
        assert status != 0
        assert output.out == ""
        assert output.err.count("beam-align: error:") == 1
        return output.err.splitlines()[-1]

    return run


@pytest.fixture
def sweep_variables():
    """The variables of a MATLAB file, from simulated trajectories."""

    def make(count=40, seed=0, spacing="sine"):
        envs = make_batch(make_settings(beam_spacing=spacing, tx_power_dbm=30), count)
        envs.reset(seed=seed, options={"episodes": np.arange(count)})
        signal, gains = envs.link.episodes.response, envs.link.episodes.gains
        signal = signal / np.abs(signal).max(-1, keepdims=True)
        return {
            "channel": np.stack([signal.real, signal.imag]).astype(float),
            "rsrp_sery_no_noise_m": np.sqrt(gains).astype(float),
            "max_id_sery_no_noise_m": gains.argmax(-1) + 1,
        }

    return make


@pytest.fixture
def mat_file(tmp_path, sweep_variables):
    savemat(tmp_path / "sweeps.mat", sweep_variables())
    return tmp_path / "sweeps.mat"


@pytest.fixture
def site_file(tmp_path):
    """20 passes along one road, as DeepSense packs them: the best beam sweeps from 5 to 58."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(25, 40, 20)
    centres = np.concatenate([np.linspace(5, 58, length) for length in lengths])
    powers = 0.05 + np.exp(-(((np.arange(64) - centres[:, None]) / 3) ** 2)) + 0.002 * rng.random((len(centres), 64))
    (folder := tmp_path / "site").mkdir()
    np.save(folder / "scenario7_seq_index_1-9.npy", np.arange(20).repeat(lengths))
    np.save(folder / "scenario7_unit1_pwr_60ghz_1-9.npy", powers)
    return folder / "scenario7_unit1_pwr_60ghz_1-9.npy"
