import polars as pl
import pytest
from polars.testing import assert_frame_equal

from himae.errors import InputError, UsageError
from himae.evaluation import evaluate

ROW = 10  # a test window of person 001, scored by resnet


def change(column, value):
    cell = pl.when(pl.int_range(pl.len()) == ROW).then(value if isinstance(value, pl.Expr) else pl.lit(value))
    return lambda table: table.with_columns(cell.otherwise(column).alias(column))


def add(**values):
    return lambda table: pl.concat([table, table[ROW].with_columns(**values)])


REFUSALS = {
    "person 001 is in both the validation and the test": change("split", "val"),
    "person 001 is in both the train and the test": add(split=pl.lit("Train")),
    "test split of folds 0 and 1": lambda table: change("fold", 1)(table.with_columns(fold=0)),
    "labels differ.*sample 10 of person 001": change("y_true", 1 - pl.col("y_true")),
    r"windows differ.*resnet \(frozen\) is missing 1.*sample 10": lambda t: pl.concat(
        [t[:ROW], t[ROW + 1 :]]
    ),
    r"windows differ.*HiMAE \(frozen\) is missing 1.*sample 9999": change("sample_id", 9999),
    "duplicate test rows for sample 10": add(),
    "one class only": lambda table: table.with_columns(y_true=0),
    r"class codes \(1, 2\)": lambda table: table.with_columns(pl.col("y_true") + 1),
    r"class codes \(0, 1, 2\)": lambda table: table.with_columns(y_true=pl.col("sample_id") % 3),
    "no test rows": lambda table: table.filter(split="validation"),
    r"resnet \(frozen\) has no test rows": lambda table: table.remove(split="test", model="resnet"),
    "no rows": lambda table: table.clear(),
    "no column person_id": lambda table: table.drop("person_id"),
    "person_id is empty in data row 11": change("person_id", " "),
    "y_true is empty in data row 11": change("y_true", None),
    "y_score is nan in data row 11": change("y_score", float("nan")),
    "y_score is 'high' in data row 11": lambda t: change("y_score", "high")(t.cast({"y_score": pl.String})),
    "y_score holds lists": lambda table: table.with_columns(y_score=pl.lit([0.1, 0.9])),
    "split is 'exam' in data row 11": change("split", "exam"),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusals_name_their_cause(simulate, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(REFUSALS[cause](simulate()))


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"reference": "vit"}, InputError, "vit is not among the models: resnet, HiMAE"),
        ({"by": ["site"]}, InputError, "no column site"),
        ({"by": ["sample_id"]}, InputError, "too many"),
        ({"resamples": 0}, UsageError, "resamples"),
        ({"seed": -1}, UsageError, "seed"),
        ({"specificities": [95]}, UsageError, "0.95"),
        ({"window_s": 0}, UsageError, "window"),
    ],
)
def test_wrong_options(simulate, options, error, cause):
    with pytest.raises(error, match=cause):
        evaluate(simulate().cast({"sample_id": pl.String}), **options)


SPELLINGS = {
    "splits": lambda t: t.with_columns(pl.col("split").replace({"validation": "VAL", "test": " Test"})),
    "accents": lambda table: table.with_columns(
        task=pl.when(model="resnet").then(pl.lit("\u00e9")).otherwise(pl.lit("e\u0301"))
    ),
    "headings": lambda table: table.rename({"person_id": "Person ID", "y_true": "Y_True"}),
    "booleans": lambda table: table.cast({"y_true": pl.Boolean}),
    "words": lambda table: table.with_columns(pl.col("y_true").replace_strict({0: "No", 1: "Yes"})),
    "types": lambda table: table.cast({"person_id": pl.Binary, "model": pl.Categorical, "y_true": pl.Int8}),
    "samples counted per person": lambda table: table.with_columns(pl.col("sample_id") % 8),
    "the user's own stage column": lambda table: table.with_columns(
        stage=pl.when(sex="F").then(pl.lit("N2"))
    ),
    "unscored train rows": add(
        split=pl.lit("train"), person_id=pl.lit("x"), y_score=pl.lit(None, pl.Float64)
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_other_spellings_give_the_same_result(simulate, spelling):
    table = simulate()
    found, expected = (evaluate(each, resamples=50) for each in (SPELLINGS[spelling](table), table))
    assert_frame_equal(found.operating_points.drop("task"), expected.operating_points.drop("task"))


def test_ids_in_a_file_are_text(simulate, tmp_path):
    table = simulate().with_columns(pl.col("person_id").replace("003", "7"))  # validation; 007 is test
    table.write_csv(tmp_path / "predictions.csv")
    assert_frame_equal(evaluate(tmp_path / "predictions.csv").auroc, evaluate(table).auroc)


def test_a_pandas_table_gives_the_same_result(simulate):
    pandas = pytest.importorskip("pandas")
    table = simulate().with_columns(stage=None, sex=pl.when(sex="F").then("sex"))
    theirs = pandas.DataFrame(table.to_dict(as_series=False))
    assert_frame_equal(*(evaluate(one, by="sex", resamples=50).subgroups for one in (theirs, table)))


def test_each_task_has_its_own_splits(simulate):
    swapped = pl.col("split").replace({"test": "validation", "validation": "test"})
    result = evaluate(pl.concat([simulate(), simulate(task="af").with_columns(swapped)]), resamples=50)
    assert result.auroc["participants"].to_list() == [30, 30, 15, 15]


@pytest.mark.parametrize("people", [45, 3])
def test_a_last_task_named_total_is_no_footer(simulate, tmp_path, people):
    table = pl.concat([simulate(), simulate(task="total", people=people, regression=True)])
    table.write_csv(tmp_path / "predictions.csv")
    assert_frame_equal(
        *(evaluate(one, resamples=20).regression for one in (tmp_path / "predictions.csv", table))
    )
