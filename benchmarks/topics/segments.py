"""How often the search reports noise or finds a planted segment, and its time against sliceline.

The search's constants were chosen on other columns and segments than these.
"""

import re
import time
import tracemalloc

import numpy as np
import pandas as pd

import lossmith as ls
from benchmarks.harness import OURS, Check, Timing, section

NOISE_TRIALS, PLANTED_TRIALS = 200, 50
ERRORS = {
    "normal": lambda random, n: random.normal(size=n),
    "Laplace": lambda random, n: random.laplace(size=n),
    "t(3)": lambda random, n: random.standard_t(3, n),
    "log-normal(2)": lambda random, n: random.lognormal(0, 2, n),
    "Pareto(1.2)": lambda random, n: random.pareto(1.2, n),
    "2% ones": lambda random, n: (random.random(n) < 0.02) * 1.0,
    "30% ones": lambda random, n: (random.random(n) < 0.3) * 1.0,
    "97% ones": lambda random, n: (random.random(n) < 0.97) * 1.0,
}
PLANTED = {
    "a category": "shop == 's7'",
    "the tail of a number": "income > 5.76",
    "the middle of a number": "0.413 <= score < 0.453",
    "missing values": "tenure != tenure",
    "two categories": "region == 'r2' and plan == 'p1'",
    "a category and a range": "plan == 'p3' and 33 <= age < 45",
    "two categories and a range": "device == 'd0' and member and score > 0.76",
    "three ranges": "score < 0.342 and age >= 58 and 0.64 < income < 1.56",
}


def customers(random, n, towns=300):
    def labels(prefix, codes):
        return pd.Categorical.from_codes(codes, [f"{prefix}{k}" for k in range(codes.max() + 1)])

    sizes = {"shop": 25, "region": 5, "plan": 5, "device": 3}
    return pd.DataFrame(
        {name: labels(name[0], random.integers(size, size=n)) for name, size in sizes.items()}
        | {
            "town": labels("t", random.zipf(1.2, n) % towns),
            "member": random.random(n) < 0.5,
            "age": random.integers(18, 79, n),
            "income": random.lognormal(0, 1, n),
            "score": random.random(n),
            "tenure": np.where(random.random(n) < 0.04, np.nan, random.exponential(3, n)),
        }
    )


def rows_of(conditions, frame):
    """From the text alone, as a reader would."""
    query = re.sub(r"(\w+) is missing", r"\1 != \1", conditions)
    query = re.sub(r"(\w+) is not missing", r"\1 == \1", query)
    query = re.sub(r" is (?=(not )?in )", " ", query).replace(" is not ", " != ")
    return frame.eval(query.replace(" is ", " == ")).to_numpy()


def _reports_noise(random, errors, n, models=1, clusters=0, weighted=False):
    frame, options = customers(random, n), {}
    drawn = [ERRORS[errors](random, n) for _ in range(models)]
    if clusters:  # of unequal sizes; four of the columns are theirs, and so is much of the error
        odds = random.lognormal(0, 0.8, clusters)
        options["cluster"] = own = random.choice(clusters, n, p=odds / odds.sum())
        shared = ["shop", "plan", "age", "income"]
        frame[shared] = frame[shared].iloc[own].reset_index(drop=True)
        drawn = [x * random.lognormal(0, 0.7, clusters)[own] for x in drawn]
    if weighted:
        options["sample_weight"] = random.lognormal(0, 1.5, n)
    predictions = {f"model {k}": x for k, x in enumerate(drawn)}
    return bool(ls.find_segments(np.zeros(n), predictions, "mae", features=frame, **options).rows)


@section
def segment_noise(settings):
    """Runs on pure noise in which `find_segments` reports anything."""
    cases = [
        ("normal", 2000, {}),
        ("normal", 150, {}),
        ("log-normal(2)", 2000, {}),
        ("Pareto(1.2)", 2000, {"weighted": True}),
        ("2% ones", 2000, {}),
        ("97% ones", 2000, {}),
        ("t(3)", 2000, {"clusters": 40}),
        ("30% ones", 4000, {"clusters": 300}),
        ("t(3)", 2000, {"models": 2}),
        ("2% ones", 2000, {"models": 2}),
        ("Laplace", 2000, {"models": 2, "clusters": 60}),
    ]
    for seed, (errors, n, options) in enumerate(cases):
        random = np.random.default_rng([11, seed])
        rate = np.mean([_reports_noise(random, errors, n, **options) for _ in range(NOISE_TRIALS)])
        name = ", ".join([errors, f"{n:,} rows", *(f"{k}={x}" for k, x in options.items())])
        yield Check(name, f"{rate:.1%}", "at most 7%", rate <= 0.07)


def _overlap(random, query, errors, metric, is_paired):
    """Of the first finding with the planted rows, as a share of the rows in either."""
    frame = customers(random, n := 20_000)
    planted = frame.eval(query).to_numpy()
    models = {"old": ERRORS[errors](random, n)} if is_paired else {}
    models["new"] = ERRORS[errors](random, n) * np.where(planted, 1.6, 1)
    rows = ls.find_segments(np.zeros(n), models, metric, features=frame).rows
    found = rows_of(rows[0].conditions, frame) if rows else ~planted
    return (found & planted).sum() / (found | planted).sum()


@section
def segment_power(settings):
    """Runs in which a planted 4% of 20,000 rows, with 1.6 times the error, comes first."""
    cases = [(name, "normal", "mae", False) for name in PLANTED]
    for name in ("a category and a range", "three ranges"):
        cases += [(name, "Laplace", "rmse", False), (name, "t(3)", "mae", False)]
        cases += [(name, "normal", "mae", True)]
    for seed, (name, errors, metric, is_paired) in enumerate(cases):
        random = np.random.default_rng([12, seed])
        each = [
            _overlap(random, PLANTED[name], errors, metric, is_paired)
            for _ in range(PLANTED_TRIALS)
        ]
        rate = np.mean(np.greater(each, 0.5))
        work = f"{name}; {errors} errors, {metric}{', two models' * is_paired}"
        measured = f"{rate:.0%} (median overlap {np.median(each):.2f})"
        yield Check(work, measured, "at least 90%", rate >= 0.9)


@section
def segment_claims(settings):
    """Runs that find the 4% of 50,000 policies whose claims a new model puts at a quarter.

    The half that confirms has about 80 of those claims, so some misses are certain. The target
    only guards the measured rate.
    """
    for seed, name in enumerate(("a category", "a category and a range")):
        random, found = np.random.default_rng([13, seed]), []
        for _ in range(PLANTED_TRIALS):
            frame = customers(random, n := 50_000)
            planted, rate = frame.eval(PLANTED[name]).to_numpy(), random.gamma(8, 0.01, n)
            new = rate * np.where(planted, 0.25, 1) * random.lognormal(0, 0.1, n)
            models, claims = {"old": rate, "new": new}, random.poisson(rate)
            rows = ls.find_segments(claims, models, "poisson_deviance", features=frame).rows
            first = rows_of(rows[0].conditions, frame) if rows else ~planted
            found.append((first & planted).sum() > (first | planted).sum() / 2)
        yield Check(name, f"{np.mean(found):.0%}", "at least 75%", np.mean(found) >= 0.75)


def _seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _search(frame, random):
    planted = frame.eval(PLANTED["two categories"]).to_numpy()
    errors = np.abs(random.normal(size=len(frame))) * np.where(planted, 1.6, 1)
    truth = np.zeros(len(frame))
    return errors, lambda: ls.find_segments(truth, errors, "mae", features=frame)


@section
def segment_speed(settings):
    """A search of a million rows by ten columns, for up to three conditions."""
    from sliceline import Slicefinder

    random = np.random.default_rng(3)
    frame = customers(random, 1_000_000)
    errors, ours = _search(frame, random)
    # It takes no ranges, so it gets small integers, binned beforehand. It is asked for one slice,
    # nearly as large as the planted one, which lets it prune the most. It needs about 9 GB.
    binned = [pd.qcut(x, 5) if x.dtype.kind in "if" else x for _, x in frame.items()]
    codes = np.column_stack([pd.factorize(x, use_na_sentinel=False)[0] for x in binned])
    peer = Slicefinder(alpha=0.99, k=1, max_l=3, min_sup=0.035, verbose=False)
    peer.fit(codes[:2000], errors[:2000])  # which compiles
    seconds = {OURS: min(_seconds(ours) for _ in range(3))}
    seconds["sliceline"] = _seconds(lambda: peer.fit(codes, errors))
    assert peer.transform(codes[:9999]).sum() == frame[:9999].eval(PLANTED["two categories"]).sum()
    assert ours().rows[0].conditions == "region is 'r2' and plan is 'p1'"
    yield Timing("find_segments", seconds, faster={"sliceline": 5})


@section
def segment_growth(settings):
    """A search's time and memory, against 300,000 rows by ten columns with 300 categories."""
    random, n = np.random.default_rng(4), 300_000

    def cost(frame):
        search = _search(frame, random)[1]
        tracemalloc.start()
        search()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([_seconds(search), peak])

    wide = [customers(random, n).add_suffix(f"_{k}" * (k > 0)) for k in range(10)]
    base = cost(wide[0])
    for name, make in {
        "10× the rows": lambda: customers(random, 10 * n),
        "10× the columns": lambda: pd.concat(wide, axis=1),
        "100× the categories": lambda: customers(random, n, towns=30_000),
    }.items():
        seconds, peak = found = cost(make())
        ratios = found / base
        measured = f"{seconds:.2f} s ({ratios[0]:.1f}×), {peak / 1e6:.0f} MB ({ratios[1]:.1f}×)"
        yield Check(name, measured, "at most 20×", ratios.max() <= 20)


def _rates(rate, positives=0.5):
    def draw(random, n):
        y = random.random(n) < positives
        return y * 1, (y == (random.random(n) < rate)) * 1

    return draw


def _ranks(random, n):
    y = random.random(n) < 0.3
    return y * 1, random.normal(2 * y)


def _errors(name):
    return lambda random, n: (np.zeros(n), ERRORS[name](random, n))


@section
def gap_level(settings):
    """Runs in which groups that are alike are said to differ, at the 5% level."""
    cases = [
        ("recall", "of 0.7", _rates(0.7)),
        ("recall", "of 0.97", _rates(0.97)),
        ("precision", "with 10% positives", _rates(0.9, 0.1)),
        ("accuracy", "of 0.9", _rates(0.9)),
        ("roc_auc", "of 0.92", _ranks),
        ("mae", "of normal errors", _errors("normal")),
        ("rmse", "of t(3) errors", _errors("t(3)")),
        ("mae", "of log-normal(2) errors", _errors("log-normal(2)")),
        ("mae", "of Pareto(1.2) errors", _errors("Pareto(1.2)")),
    ]
    layouts = [np.full(2, 300), np.full(8, 100), np.r_[3000, np.full(60, 30)], np.full(300, 20)]
    for seed, (metric, name, draw) in enumerate(cases):
        random, rates = np.random.default_rng([15, seed]), []
        for sizes in layouts:
            by = np.arange(len(sizes)).repeat(sizes)
            reports = (
                ls.evaluate(*draw(random, len(by)), metric, by=by, side_by_side=True)
                for _ in range(NOISE_TRIALS)
            )
            rates.append(np.mean([any(x.low for x in each.gaps.rows) for each in reports]))
        measured = ", ".join(f"{rate:.1%}" for rate in rates)
        work = f"{metric} {name}: 2, 8, 61 and 300 groups"
        yield Check(work, measured, "at most 7%", max(rates) <= 0.07)
