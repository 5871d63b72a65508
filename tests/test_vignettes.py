"""The vignettes run, and what their text says of the output is true.

Run as a script, this file also rewrites the outputs that the notebooks store: all, or those named.
"""

import sys
import tempfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

VIGNETTES = Path(__file__).parents[1] / "vignettes"
MOST_BYTES = 400_000

# The claims of each notebook's text, as expressions in its own variables.
CLAIMS = {
    "1-getting-started": [
        "bills.pvalue == 1e-4 and bills.n_dropped == 11 and 'MMD' in bills.method",
        "0.05 < bills.effect < 0.3 and related.effect > 3 * bills.effect",
        "islands.pvalue < 0.001 and within_species.pvalue > 0.1",
        "within_species.conf_int[1] < islands.effect / 5",
    ],
    "2-comparing-groups": [
        "{round(mean, 1) for mean in means.estimate.values()} == {5.4}",
        "round(max(map(abs, means.conf_int)), 1) == 0.2 and whole.pvalue < 0.001",
        "round(shares.loc['Dole', [5, 6]].sum(), 2) == 0.85",
        "shares[7].round(2).tolist() == [0.19, 0.03]",
        "side_by_side.tidy().query('p_value > 0.05').test.tolist() == ['t_test']",
        "side_by_side.tidy().set_index('test').effect['wilcox_test'] == 0",
        "adjusted.pvalue < 0.001 and adjusted.effect > 0.9 * whole.effect",
        "set(pairs.tidy().nlargest(1, 'effect').iloc[0, :2]) == {'Democrat', 'Republican'}",
    ],
    "3-independence": [
        "spearman.pvalue > 0.1 and kernel.pvalue == 1e-4 and arch['median'].argmax() == 2",
        "every.tidy().query('p_value > 0.001').test.tolist()"
        " == [f'cor_test ({kind})' for kind in ('pearson', 'spearman', 'kendall')]",
        "same.tidy().difference.abs().max() < 1e-9",
        "same.tidy().effect.iloc[-1] < same.tidy().effect.iloc[0] / 4",
        "screened.tidy().query('significant').x.tolist() == ['educ', 'age', 'PID']",
    ],
    "4-conditioning": [
        "pooled.conf_int[1] < 0 < partial.conf_int[0] and by_species.pvalue < 0.001",
        "ladder.estimate.iloc[1] < ladder.estimate.iloc[0] / 2 and ladder.p_value.iloc[1] < 0.05",
        "ladder.p_value.iloc[2] > 0.05 and ladder.conf_high.iloc[2] < 0.1",
        "{(e.source, e.target) for e in graph.edges.itertuples() if e.directed} == {"
        "(cause, f'bill_{side}_mm') for cause in ('species', 'sex')"
        " for side in ('length', 'depth')}",
        "{(e.source, e.target) for e in graph.edges.itertuples() if not e.directed}"
        " == {('bill_depth_mm', 'bill_length_mm'), ('island', 'species')}",
        "graph.removed.query('target == \"island\"').separating_set.tolist() == [('species',)] * 2",
    ],
    "5-large-data-and-designs": [
        "naive.n == 200 and naive.pvalue <= 0.001 and shifted.pvalue > 0.1 and okun.pvalue < 0.01",
        "[result.pvalue < 0.05 for result in results.values()] == [True, False, True]",
        "faint.pvalue < 1e-9 and faint.effect < 1e-3",
        "'spectral null (low rank)' in faint.method",
        "pearson.pvalue > 0.1 and control.pvalue > 0.1",
        "round(in_memory.statistic, 4) == round(partitioned.statistic, 4)",
    ],
    "6-published-experiments": [
        "accepted[0].min() > 85 and accepted.loc['Pearson'].min() > 85",
        "accepted.loc['HSIC', 9] > 40 and accepted.loc['HSIC', 13.5] < 20",
        "accepted.loc[['HSNIC', 'kernel_test'], 4.5].max() < 50",
        "moments.tidy().query('test == \"t-test\" or weight == 1').power.max() < 0.15",
        "moments.tidy().query('weight == 0').set_index('test').power.idxmax() == 'MMD'",
        "moments.tidy().query('weight == 0.5').power.max() < 0.5",
        "chequers.tidy().query('frequency == 1').power.min() > 0.9",
        "chequers.tidy().query('frequency == 2').power.diff().min() > 0",
        "(chequers.tidy().query('frequency == 3').power > 0.5).tolist() == [False, False, True]",
    ],
    "7-beyond-testing": [
        "means.distances.loc['Adelie', 'Chinstrap'] < means.distances['Gentoo'].iloc[:2].min()",
        "signs.loc['Adelie', 'positive'] + signs.loc['Chinstrap', 'negative'] > 0.9 * len(two)",
        "selection.tidy().variable.tolist()[:2] == ['body_mass_g', 'bill_depth_mm']",
        "set(selection.selected) == {'body_mass_g', 'bill_depth_mm', 'bill_length_mm'}",
        "reduction.dim == 2 and reduction.explained > 0.95 and recovered == 100",
        "(initials[layout.grid][1:] == initials[layout.grid][:-1]).mean() > 0.75",
    ],
    "8-an-observational-study": [
        "len(nhefs) == 1629 and round(plain.tidy().estimate[0], 1) == 2.5",
        "nhefs.gain_kg.isna().groupby(nhefs.smoking).mean().round(2).tolist() == [0.03, 0.06]",
        "balance.balance.set_index('variable').smd_before['age'] > 0.2",
        "balance.balance.set_index('variable').smd_before['smokeintensity'] < -0.2",
        "balance.balance.smd_after.abs().max() < 0.1",
        "chances.stopped.between(0.03, 0.9).all() and len(adjusted.notes) == 1",
        "abs(adjusted.tidy().estimate[0] - 3.4) < 0.15 and nhefs.age.corr(nhefs.gain_kg) < -0.2",
        "adjusted.tidy().estimate[5] > 2 * adjusted.tidy().estimate[3]",
        "abs(weighted.tidy().estimate[0] - 3.4) < 0.2 and test.pvalue < 0.001",
        "open('smoking.html', encoding='utf-8').read() == report.html",
    ],
}


def execute(name, folder):
    """Run a notebook in a folder, check its claims, and return it with fresh outputs."""
    notebook = nbformat.read(VIGNETTES / f"{name}.ipynb", as_version=4)
    checks = f"false = [claim for claim in {CLAIMS[name]!r} if not eval(claim)]\n"
    notebook.cells.append(nbformat.v4.new_code_cell(checks + "assert not false, false"))
    NotebookClient(notebook, record_timing=False).execute(cwd=folder)
    notebook.cells.pop()
    # Python's version and the progress bars belong to the machine, not to the analysis.
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return notebook


def test_every_vignette_has_claims():
    assert sorted(path.stem for path in VIGNETTES.glob("*.ipynb")) == list(CLAIMS)


@pytest.mark.parametrize("name", CLAIMS)
def test_runs_and_its_claims_hold(name, tmp_path):
    execute(name, tmp_path)


@pytest.mark.parametrize("name", CLAIMS)
def test_is_stored_small_and_with_its_outputs(name):
    path = VIGNETTES / f"{name}.ipynb"
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/png" in out.get("data", {}) for cell in cells for out in cell.outputs)
    assert not any(cell.metadata for cell in cells)
    assert path.stat().st_size < MOST_BYTES


if __name__ == "__main__":
    for vignette in sys.argv[1:] or CLAIMS:
        with tempfile.TemporaryDirectory() as scratch:
            nbformat.write(execute(vignette, scratch), VIGNETTES / f"{vignette}.ipynb")
