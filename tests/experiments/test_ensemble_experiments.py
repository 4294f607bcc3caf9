import pandas as pd
import pytest

from experiments import expressibility_noise, fidelity_tests, paddle_tutorial, sim_circuits


def table_of(script, line, folder, name):
    assert script.main([*line.split(), "--out", str(folder)]) == 0
    return pd.read_csv(folder / f"{name}.csv")


@pytest.mark.parametrize("backend", ["aer", "aer-sampler"])
def test_fidelity_tests_are_unbiased(backend, tmp_path):
    line = f"--pairs 60 --shots 200 --backend {backend}"
    table = table_of(fidelity_tests, line, tmp_path, "fidelity_tests")
    assert len(table) == 3
    assert (table["bias"].abs() < 4 * table["bias_se"]).all()


def test_paddle_tutorial(tmp_path):
    table = table_of(paddle_tutorial, "--frames 2", tmp_path, "paddle_tutorial")
    gaps = (table["kl_equal_width"] - table["published_kl"]).abs()
    assert len(table) == 6
    assert (gaps < 3 * 2**0.5 * table["kl_sd_1000"]).all()
    assert len(list(tmp_path.glob("*.gif"))) == 3


def test_sim_circuits(tmp_path):
    table = table_of(sim_circuits, "--states 200 --layers 1", tmp_path, "published")
    assert len(table) == 19
    assert table["kl_5000_pairs"].corr(table["published_kl"]) > 0.99


def test_a_device_hides_a_near_haar_circuit(tmp_path):
    line = "--pairs 100 --shots 100 --device-shots 200"
    table = table_of(expressibility_noise, line, tmp_path, "on_device").set_index("circuit")
    assert table.loc["sim14", "kl_device_low"] > 100 * table.loc["sim14", "kl"]
    assert table.loc["sim14", "self_fidelity"] < table.loc["sim1", "self_fidelity"] < 1
