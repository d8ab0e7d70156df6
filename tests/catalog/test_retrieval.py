"""Queries as per=. The shared tests cover the form that has a row for each query."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import lossmith as ls
import references
from support import SHARED, close, only_row, refuses, subjects

RNG = np.random.default_rng(13)
QUERY = RNG.permutation(np.arange(40).repeat(RNG.integers(1, 6, 40)))
RELEVANCE, SCORE = RNG.choice([0, 0, 1, 2], len(QUERY)), RNG.integers(0, 4, len(QUERY)) / 4
SCORE[::7] = -np.inf
WEIGHTS = RNG.uniform(0.2, 3, 40)


@subjects(lambda metric: "ties" in metric.params, all_params=True)
def test_each_query_is_the_mean_over_the_orders_of_its_ties(subject):
    each = [
        references.value(subject.name, [RELEVANCE[at]], [SCORE[at]], **subject.params)
        for at in np.arange(40)[:, None] == QUERY
    ]
    for rows in (slice(None), np.argsort(QUERY)):
        y, p, per = RELEVANCE[rows], SCORE[rows], QUERY[rows]
        assert subject.metric(y, p, per=per) == close(np.mean(each))
        found = subject.metric(y, p, per=per, sample_weight=WEIGHTS[per])
        assert found == close(np.average(each, weights=WEIGHTS))


@pytest.mark.parametrize("items", [7, 60])
@pytest.mark.parametrize("name", ["ndcg_score", "dcg_score"])
def test_a_row_for_each_query_gives_scikit_learns_value(name, items):
    y, p = RNG.integers(0, 4, (2, 40, items)) * (RNG.random((2, 40, 1)) < 0.9)
    options = {"k": 5, "sample_weight": WEIGHTS}
    assert ls.get(name)(y, p, **options) == close(getattr(sk, name)(y, p, **options))
    lost = np.where(p == 0, -np.inf, p)
    flat = ls.get(name)(y.ravel(), lost.ravel(), per=np.arange(40).repeat(items))
    assert ls.get(name)(y, lost) == close(flat)


@pytest.mark.parametrize("name", ["ndcg(k=3)", "dcg(log_base=10)", "map"])
def test_many_copies_of_the_queries_score_as_they_do(name):
    per = (QUERY + 40 * np.arange(3000)[:, None]).ravel()
    found = ls.get(name)(np.tile(RELEVANCE, 3000), np.tile(SCORE, 3000), per=per)
    assert found == close(ls.get(name)(RELEVANCE, SCORE, per=QUERY))


@pytest.mark.skipif(not SHARED.exists(), reason="the reference data is absent")
def test_the_published_values_of_trec_eval():
    def table(name, *columns):
        return pd.read_csv(SHARED / "data/trec" / name, sep=r"\s+", names=columns)

    judged = table("qrels.txt", "query", "_", "name", "relevance")
    run = table("run.txt", "query", "Q0", "name", "rank", "score", "run")
    rows = run.merge(judged, how="outer").fillna({"relevance": 0, "score": -np.inf})
    published = {
        "map": 0.1785,
        "reciprocal_rank": 0.4064,
        "precision_at_k(k=10)": 0.3,
        "recall_at_k(k=10)": 0.0317,
        "ndcg": 0.4021,
        "ndcg(k=10)": 0.3016,
    }
    for name, value in published.items():
        found = ls.get(name)(
            rows.relevance, rows.score, per=rows["query"], ties="trec", item=rows["name"]
        )
        assert round(found, 4) == value


def test_by_trec_evals_rule_the_higher_name_comes_first_among_equal_scores():
    y, p, metric = [0, 1, 0, 0], [2, 1, 1, 1], ls.get("reciprocal_rank(ties=trec)")
    frame = pd.DataFrame({"y": y, "p": p, "item": [0, 9, 2, 3]})
    report = ls.evaluate("y", "p", [pickle.loads(pickle.dumps(metric))], data=frame)
    assert only_row(report).value == 1 / 2
    assert only_row(ls.evaluate("y", "p", ["mrr"], data=frame[["y", "p"]])).value == close(13 / 36)
    assert metric(y, p, item=["z", "a10", "a9", "b"]) == 1 / 4
    assert metric(y, p, item=[0, 3, 2, 3]) == close((1 / 2 + 1 / 3) / 2)
    assert metric(y, p, item=[0, 10, 9, 2]) == 1 / 4  # as text, 10 is the lowest
    with refuses("a row for each item"):
        metric([y], [p], item=["a"])
    with refuses('needs ties="trec"'):
        ls.ndcg(y, p, item=y)


def test_the_names_that_break_ties_may_be_text_in_any_batch_checkpoint_or_file(tmp_path):
    names = np.array([f"d{k}" for k in np.random.default_rng(0).permutation(len(QUERY))], object)
    frame = pd.DataFrame({"y": RELEVANCE, "p": 1 * (SCORE > 0.3), "query": QUERY, "doc": names})
    ordered = frame.sort_values(["p", "doc"], ascending=False).groupby("query").y
    expected = ordered.apply(lambda y: (y.to_numpy()[:2] > 0).sum() / 2).mean()
    metrics = ["precision_at_k(k=2, ties=trec)"]
    running = ls.Accumulator(metrics)
    for part in (frame[::2], frame[1::2]):
        running.load_state_dict(running.state_dict())
        running.update(part.y, part.p, per=part["query"], columns={"item": part.doc})
    frame.to_csv(path := tmp_path / "run.csv", index=False)
    report = ls.evaluate("y", "p", metrics, data=path, per="query", columns={"item": "doc"})
    assert only_row(running.result()).value == only_row(report).value == close(expected)


def test_a_query_with_nothing_to_find_scores_as_asked():
    y, p, per = [0, 0, 1, 0], [1, 2, 1, 2], [0, 0, 1, 1]
    assert ls.average_precision_at_k(y, p, per=per) == 0.25
    assert ls.average_precision_at_k(y, p, per=per, if_empty=1) == 0.75
    assert ls.average_precision_at_k([y[:2], y[2:]], [p[:2], p[2:]], if_empty="omit") == 0.5
    with pytest.warns(ls.UndefinedMetricWarning, match="1 unit.*no item is relevant"):
        assert ls.average_precision_at_k(y, p, per=per, if_empty="omit") == 0.5


def test_a_stream_that_cuts_through_queries_gives_the_weighted_mean_and_its_interval():
    running = ls.Accumulator(["ndcg(k=3)"])
    for at in np.array_split(np.arange(len(QUERY)), 4):
        running.update(RELEVANCE[at], SCORE[at], per=QUERY[at], sample_weight=WEIGHTS[QUERY[at]])
    each = [ls.ndcg(RELEVANCE[at], SCORE[at], k=3) for at in np.arange(40)[:, None] == QUERY]
    expected = only_row(ls.evaluate(None, each, ["mean_score"], sample_weight=WEIGHTS))
    row = only_row(running.result())
    assert (row.value, row.high) == close((expected.value, expected.high))
    # A score with a best value leaves a little more room on the side away from it.
    assert expected.low - 0.1 * (expected.high - expected.low) < row.low <= expected.low


def test_weights_that_differ_within_a_query_are_refused():
    with refuses("weight of a query"):
        ls.ndcg([1, 0], [0.5, 0.2], sample_weight=[1, 2])


def test_one_query_has_no_interval_and_says_why():
    report = ls.evaluate(RELEVANCE, SCORE, ["ndcg"])
    assert only_row(report).low is None
    assert "per=" in " ".join(report.notes)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16])
def test_the_type_of_the_input_changes_nothing(dtype):
    y, p, options = RELEVANCE > 0, SCORE > 0.3, {"per": QUERY, "gain": "exponential"}
    assert ls.dcg(y.astype(dtype), p.astype(dtype), **options) == ls.dcg(
        y * 1.0, p * 1.0, **options
    )


def test_gains_that_overflow_are_refused():
    with refuses("overflow"):
        ls.ndcg([2000, 0], [0.5, 0.2], gain="exponential")
