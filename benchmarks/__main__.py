"""The command line."""

import argparse
import json
from pathlib import Path

from benchmarks import report
from benchmarks.runner import choose_entries, run_entries
from benchmarks.suite import Metrics, Suite, find_suites


def parse_arguments(suites: dict[str, Suite]) -> argparse.Namespace:
    def names(text: str) -> list[str]:
        return text.split(",")

    listing = (
        f"  {name}: {', '.join(c.name + '*' * c.on_request for c in suite.contenders)}"
        for name, suite in suites.items()
    )
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Run ridgewise and its installed peers, each in its own process, and print Markdown.",
        epilog="suites and their contenders (* runs only when named):\n" + "\n".join(listing),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", type=Path, help="holds DATASET.parquet, the target in the last column")
    parser.add_argument("suites", nargs="*", metavar="suite", help="default: all")
    parser.add_argument("--only", type=names, default=[], help="data sets or cases: pol,kin40k:15000")
    parser.add_argument("--contenders", type=names, default=[], help="for example ridgewise,lightgbm")
    parser.add_argument("--json", type=Path, help="also write the results here, after every row")
    parser.add_argument("--timeout", type=float, default=900, help="seconds for one row (default 900)")
    arguments = parser.parse_intermixed_args()

    def check(kind: str, given: list[str], known: set[str]) -> None:
        if unknown := set(given) - known:
            parser.error(f"no {kind} {', '.join(sorted(unknown))}; choose from {', '.join(sorted(known))}")

    if not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not a folder; the data folder comes first")
    check("suite", arguments.suites, set(suites))
    arguments.suites = arguments.suites or list(suites)
    chosen = [suites[name] for name in arguments.suites]
    check("case", arguments.only, {name for s in chosen for c in s.cases for name in (c.dataset, c.name)})
    check("contender", arguments.contenders, {c.name for s in chosen for c in s.contenders})
    return arguments


def main() -> None:
    suites = find_suites()
    arguments = parse_arguments(suites)
    machine = report.describe_machine()
    print(*(f"- {key}: {value}" for key, value in machine.items()), "", report.LEGEND, sep="\n")
    results: dict[str, list[Metrics]] = {}
    for name in arguments.suites:
        suite = suites[name]
        if not (entries := choose_entries(suite, arguments.only, arguments.contenders)):
            continue
        print(f"\n## {name}\n\n{suite.description}\n\n{report.format_header(suite.columns)}", flush=True)
        rows = results[name] = []
        references: dict[str, Metrics] = {}
        for row in run_entries(suite, entries, arguments.folder.resolve(), arguments.timeout):
            print(report.format_row(row, references.get(row["case"], {}), suite.columns), flush=True)
            if row["contender"] == suite.contenders[0].name:
                references[row["case"]] = row
            rows.append(row)
            if arguments.json:
                arguments.json.write_text(json.dumps({"machine": machine, "suites": results}, indent=1))
        if suite.summarise and (lines := suite.summarise(rows)):
            print("", *(f"- {line}" for line in lines), sep="\n")


if __name__ == "__main__":
    main()
