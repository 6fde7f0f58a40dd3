from functools import partial

from benchmarks.contenders import boosting, ours
from benchmarks.suite import Case, Contender, Suite

SUITE = Suite(
    description="Defaults on all rows and columns (flights without dep_delay), predicting the whole test "
    "set, against LightGBM with 255 leaves and up to 1,000 trees.",
    cases=[Case(dataset) for dataset in ("flights", "beijing_air", "srtm_terrain")],
    contenders=[
        Contender("ridgewise", partial(ours.auto, approximations=("nystrom", "local"))),
        Contender(
            "lightgbm", partial(boosting.regressor, settings=boosting.LARGE_SETTINGS), requires="lightgbm"
        ),
    ],
    columns=("model", "error", "fit_s", "predict_s", "peak_gb"),
)
