import pandas as pd
import pytest

from experiments import barren_plateaus, rule_crossover


def test_only_deep_circuits_have_barren_plateaus(tmp_path):
    line = f"--qubits 4,6 --layers 1,20 --points 100 --out {tmp_path}"
    assert barren_plateaus.main(line.split()) == 0
    rates = pd.read_csv(tmp_path / "rates.csv", index_col="layers")
    assert rates.loc[20, "halvings_per_qubit"] == pytest.approx(1, abs=0.15)
    assert rates.loc[1, "halvings_per_qubit"] < 0.5
    table = pd.read_csv(tmp_path / "barren_plateaus.csv").query("qubits == 6").set_index("layers")
    assert table.loc[20, "kl_high"] < table.loc[1, "kl_low"]
    assert table.loc[20, "shots_to_resolve"] > 10 * table.loc[1, "shots_to_resolve"]


@pytest.mark.parametrize("backend", ["aer", "aer-sampler"])
def test_the_advised_rule_changes_with_the_shots(backend, tmp_path):
    line = f"--total-shots 100,20000 --repeats 20 --backend {backend} --out {tmp_path}"
    assert rule_crossover.main(line.split()) == 0
    table = pd.read_csv(tmp_path / "rule_crossover.csv")
    assert table["family"][0] in ("scaled", "central")
    assert table["rule"][1] == "shift"
    assert ((table["mse"] - table["predicted_mse"]).abs() < 4 * table["mse_se"]).all()
