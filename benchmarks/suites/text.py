import numpy as np

from benchmarks.contenders import ours
from benchmarks.measure import measure_regressor
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

TEXT = "text"


def tf_idf_ridge(task: Task) -> Metrics:
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    features = make_column_transformer(
        (TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2), TEXT),
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
        sparse_threshold=1,
    )
    search = GridSearchCV(Ridge(), {"alpha": np.logspace(-1, 1.5, 6)}, cv=3)
    return measure_regressor(lambda: make_pipeline(features, search), task.split())[0]


SUITE = Suite(
    description="Tables with a column of free text, named `text`. The peer is TF-IDF of words and pairs of "
    "words, beside the other columns scaled or one-hot, with a ridge chosen by cross-validation.",
    cases=[Case("tate"), Case("tweets", 8_000), Case("reviews", 1_000), Case("reviews", 8_000)],
    contenders=[
        Contender("ridgewise", ours.auto),
        Contender("TF-IDF ridge", tf_idf_ridge, requires="sklearn"),
    ],
)
