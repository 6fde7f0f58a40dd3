"""What a LightGBM user would run in place of the commands: `python script.py COMMAND DATA`."""

import sys

import joblib
import pandas as pd


def read(path: str) -> pd.DataFrame:
    table = pd.read_csv(path, parse_dates=["time"], dtype={"shop": "category", "kind": "category"})
    return table.assign(time=table["time"].astype("int64"))


def main(command: str, path: str) -> None:
    import lightgbm

    table = read(path)
    X, y, held = table.drop(columns="y"), table["y"], len(table) // 10
    if command == "fit":
        model = lightgbm.LGBMRegressor(n_estimators=5_000, learning_rate=0.05, verbose=-1)
        stop = lightgbm.early_stopping(50, verbose=False)
        model.fit(X[:-held], y[:-held], eval_X=X[-held:], eval_y=y[-held:], callbacks=[stop])
        joblib.dump(model, "model.joblib")
    elif command == "predict":
        pd.DataFrame({"prediction": joblib.load("model.joblib").predict(X)}).to_csv("out.csv", index=False)
    elif command == "explain":
        shares = joblib.load("model.joblib").predict(X, pred_contrib=True)
        pd.DataFrame(shares, columns=[*X, "base"]).to_csv("out.csv", index=False)
    else:
        print(joblib.load("model.joblib").score(X, y))


if __name__ == "__main__":
    main(*sys.argv[1:])
