"""What is guessed about a table, and the file that writes it down."""

import random

import pytest
import yaml

from nbpipeline.errors import ConfigError
from nbpipeline.sources.drafting.completion import complete
from nbpipeline.sources.drafting.draft import draft
from tests.sources.tables import columns_of, drafted, pipeline_of, read, saved, table


@pytest.fixture
def customers(tmp_path):
    rng, rows = random.Random(0), range(200)
    left = [n % 4 == 0 for n in rows]
    words = ["late", "bill", "great", "slow", "thanks", "again", "never", "help"]
    return table(
        tmp_path,
        "data/customers.tsv",
        customer=[f"C-{n:04}" for n in rows],
        row=rows,
        joined=[f"2024-01-{n % 28 + 1:02}" for n in rows],
        plan=[rng.choice(["basic", "pro"]) for _ in rows],
        areaCode=[rng.choice([408, 415, 510]) for _ in rows],
        branch=[rng.choice(["01", "02", "10"]) for _ in rows],
        minutes=[round(rng.gauss(200 + 30 * gone, 40), 1) for gone in left],
        note=[" ".join(rng.choices(words, k=7)) for _ in rows],
        fax=[""] * 200,
        refund=[rng.randrange(1, 90) if gone else "" for gone in left],
        churn=["Yes" if gone else "No" for gone in left],
    )


def test_the_draft(customers, tmp_path):
    assert draft(customers, "CHURN", out=tmp_path / "pipelines/my churn.yaml") == (
        """\
name: my_churn
source: ../data/customers.tsv

target: churn
classes: ['No', 'Yes']
positive: 'Yes'                     # 25.0% of 200 labels
id: customer                        # differs in every row
# time: joined                      # to learn from the past, day by day

features:                           # number, category or text
  plan: category
  areaCode: category                # a code, not a quantity
  branch: category                  # a code, not a quantity
  minutes: number
  note: text

# Left out:
#   row: an id
#   joined: a date or time
#   fax: has no values
#   refund: gives the target away; is it known in advance?
"""
    )


def test_a_time_is_written_only_when_asked_for(customers, tmp_path):
    assert not drafted(customers, "churn", tmp_path).dated
    assert drafted(customers, "churn", tmp_path, time="Joined").time == "joined"


def test_a_type_does_not_flip_when_the_values_do(tmp_path):
    pipeline = drafted(table(tmp_path, n=[1, 2, 2], c=["a", "1", "a"], y="aba"), "y", tmp_path)
    table(tmp_path, n=["one", 2], c=[1, 2], y="ab")
    rows = columns_of(read(complete(pipeline), None, features=True, labels=True))
    assert (rows["n"], rows["c"]) == ([None, 2], ["1", "2"])
    assert rows["__problem"][0].startswith("n: 'one' is not a number")


def test_a_slip_leaves_a_number_but_a_common_word_makes_a_category(tmp_path):
    file = table(
        tmp_path,
        slip=[*range(5)] * 39 + [1, 2, 3, 4, "l"],
        kids=[0, 1, 2, "3+"] * 50,
        y="aab" * 66 + "ab",
    )
    features = complete(pipeline_of(file)).features
    assert (features["slip"].type, features["kids"].type) == ("number", "category")


def test_levels_in_several_letter_cases_are_folded(tmp_path):
    file = table(tmp_path, plan=["Pro", "PRO", "Basic", "pro"], grade="aAbB", y="abab")
    pipeline = complete(drafted(file, "y", tmp_path))
    rows = columns_of(read(pipeline, None, features=True, labels=False))
    assert (rows["plan"], rows["grade"]) == (["pro", "pro", "basic", "pro"], list("aAbB"))


def test_any_name_survives_the_yaml(tmp_path):
    names = [
        "no",
        "007",
        "a: b",
        "#tag",
        "it's",
        'say "x"',
        "[x]",
        "价格",
        "a\\b",
        "1e3",
        "~",
        "😀\u200d",
    ]
    file = table(tmp_path, **{name: [1.5, 2.5] for name in names}, y=["a, b", "null"])
    pipeline = drafted(file, "y", tmp_path)
    assert (list(pipeline.features), pipeline.classes) == (names, ("a, b", "null"))
    assert list(yaml.safe_load(pipeline.file.read_bytes())["features"]) == names


def test_a_file_without_a_header_gets_names_to_edit(tmp_path):
    file = saved(tmp_path, "".join(f"{'1.5 ' * 20}{y}\n" for y in "aab"))
    pipeline = drafted(file, "last", tmp_path)
    assert (pipeline.target, len(pipeline.source.columns)) == ("column_21", 21)
    assert "rename them here" in pipeline.file.read_text()


def test_an_expression_is_drafted_with_the_types_of_its_inputs(tmp_path):
    pipeline = drafted(table(tmp_path, x=[1, 2], delay=[3, 20]), "delay >= 15", tmp_path)
    assert (pipeline.source.types, list(pipeline.features)) == ({"delay": "number"}, ["x"])


def test_a_draft_holds_no_password(tmp_path):
    with pytest.raises(ConfigError, match="password or token") as refusal:
        draft("https://me:hunter2@127.0.0.1/a.csv", "y", out=tmp_path / "a.yaml")
    assert "hunter2" not in str(refusal.value)
