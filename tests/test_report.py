import math
import re

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from noisebound import InputError, report


def test_an_estimate_is_the_t_interval():
    values = [1.0, 2.5, 2.0]
    found, interval = report.estimate(values), stats.ttest_1samp(values, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(interval))
    assert (found.above(-1), found.above(0), found.above(4), found.below(4)) == (True, None, False, True)


def test_ties_single_seeds_and_diverged_runs_are_said_so():
    assert report.estimate([0, 0, 0]).above(0) is None and "a tie" in str(report.estimate([0, 0, 0]))
    assert report.estimate([50]).above(0) is None and "one seed" in str(report.estimate([50]))
    assert "1 of 3 left out as diverged" in str(report.estimate([1, 2, math.nan]))
    assert [report.every(tests) for tests in ([True], [True, None], [None, False], [])] == [True, None, False, None]


def test_a_summary_keeps_its_order_and_refuses_to_mix_settings():
    runs = pd.DataFrame({"loss": ["sce", "sce", "ce"], "noise": list("bba"), "seed": [0, 1, 0], "last": [1.0, 3, 5]})
    runs["diverged"] = False
    table = report.summary(runs, "loss", "noise")
    assert table.to_dict("split") == {
        "index": ["SCE", "CE"],
        "columns": ["b", "a"],
        "data": [["2.0 ± 1.4", "not run"], ["not run", "5.0"]],
    }
    with pytest.raises(InputError, match="differ in more than their seed"):
        report.summary(runs.assign(seed=0), "loss", "noise")


def test_tied_best_cells_are_all_bold():
    frame = pd.DataFrame({"x": ["9.0 ± 1.0", "10.0 ± 2.0", "10.0 ± 0.1", "diverged"]})
    assert re.findall(r"\*\*(.*?)\*\*", report.table(frame, "c", best="column").markdown) == [
        "10.0\xa0±\xa02.0",
        "10.0\xa0±\xa00.1",
    ]


def test_users_text_stays_text_in_a_table():
    text = "<script>a|b *c* `d` [e](f) {ref}`g` &amp;"
    html = MarkdownIt("commonmark").enable("table").render(report.table(pd.DataFrame({"x": [text]}), "c").markdown)
    assert "&lt;script&gt;a|b *c* `d` [e](f) {ref}`g` &amp;amp;</td>" in html


def test_the_published_tables_recount_as_the_reference_does(golden):
    cells = report.published("5.2", "5.3")
    wide = cells.pivot(index=["dataset", "noise", "rate", "metric"], columns="loss", values="mean")
    gains = pd.concat([wide[f"{name}+b"] - wide[name] for name in ("fce", "gce", "sce", "ce", "cep")])
    counts = {"win": (gains > 0).sum(), "tie": (gains == 0).sum(), "loss": (gains < 0).sum(), "n": len(gains)}
    assert wide.shape == (20, 19) and counts == golden["recounts"]["bound_all"]
