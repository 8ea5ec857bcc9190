"""Whether `pretrain --init base`, with its default settings, keeps what `base` knows."""

import polars as pl
import sources
from common import BUILD, Log

import himae
from himae.cli.evaluate import print_evaluation

if __name__ == "__main__":
    bidmc = sources.corpus_manifest().filter(pl.col("path").str.contains("/bidmc/")).drop("split")
    adapted = himae.pretrain(bidmc, BUILD / "carried-on", init="base", overwrite=True, observer=Log())
    models = {"base": "base", "carried-on": adapted}
    options = {"regimes": ["frozen"], "folds": 5, "budgets": (), "stages": False, "observer": Log()}
    folder = BUILD / "results" / "carried-on"
    print_evaluation(himae.study(sources.arrhythmia(), ["pvc", "af"], folder, models=models, **options))
