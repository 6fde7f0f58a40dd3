from benchmarks.contenders import boosting, linear, ours
from benchmarks.report import pair_up
from benchmarks.suite import Case, Contender, Metrics, Suite


def summarise(rows: list[Metrics]) -> list[str]:
    accuracy, loss = (pair_up(rows, key, "lightgbm") for key in ("accuracy", "log_loss"))
    wins = sum(accuracy[case][0] >= accuracy[case][1] and loss[case][0] <= loss[case][1] for case in loss)
    return [f"At least as good as lightgbm in both scores on {wins} of {len(loss)}."] if loss else []


SUITE = Suite(
    description="Defaults on all training rows, against early-stopped LightGBM and RidgeClassifierCV.",
    cases=[Case(dataset) for dataset in ("phoneme", "mnist5k", "magic", "letter", "adult")],
    contenders=[
        Contender("ridgewise", ours.auto_classifier),
        Contender("lightgbm", boosting.classifier, requires="lightgbm"),
        Contender("ridgecv", linear.ridge_classifier, requires="sklearn", shown=("accuracy",)),
    ],
    columns=("accuracy", "log_loss", "fit_s", "predict_s"),
    summarise=summarise,
)
