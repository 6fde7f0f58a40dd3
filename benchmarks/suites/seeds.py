from benchmarks import everyday
from benchmarks.contenders import ours
from benchmarks.suite import Contender, Metrics, Suite, Task

STEADY = 1.05


def ridgewise(task: Task) -> Metrics:
    split = everyday.splits(task)[0]
    errors = [everyday.error_of(ours.fit_auto(split, random_state=seed), split) for seed in range(5)]
    return {"best error": min(errors), "worst over best": max(errors) / min(errors)}


def summarise(rows: list[Metrics]) -> list[str]:
    ratios = [row["worst over best"] for row in rows if "worst over best" in row]
    return [
        f"The worst is within 5% of the best on {sum(ratio <= STEADY for ratio in ratios)} of {len(ratios)}."
    ]


SUITE = Suite(
    description="Five values of `random_state` on one split of each everyday table.",
    cases=everyday.cases(),
    contenders=[Contender("ridgewise", ridgewise)],
    columns=("best error", "worst over best"),
    summarise=summarise,
)
