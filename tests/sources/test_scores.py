"""From `init` to the scores, the form in which a table was saved makes no difference."""

import pandas as pd

from tests.pipelines import command, payments


def scores_of(data, *options):
    file, out = data.with_name(f"{data.stem}.yaml"), data.with_name("scores.parquet")
    for arguments in (
        ("init", data, "--target", "fraud", "-o", file, *options),
        ("run", file),
        ("scores", file, "-o", out),
    ):
        output = command(*arguments)
        assert not output.code, output.text
    return pd.read_parquet(out)[["payment", "probability"]]


def test_saved_forms_give_the_same_scores(tmp_path):
    frame = payments(days=1, rows=600).replace({"channel": {"shop": "门店", "phone": "电话"}})
    frame.loc[::20, "age"] = None
    frame.to_parquet(tmp_path / "clean.parquet")
    frame.to_excel(tmp_path / "sheet.xlsx", index=False, startrow=2)
    frame.to_json(tmp_path / "lines.jsonl.gz", orient="records", lines=True, date_format="iso")
    shouted = frame.assign(fraud=frame["fraud"].str.upper())
    table = shouted.to_csv(index=False, sep=";", decimal=",", na_rep="?", lineterminator="\r\n")
    (tmp_path / "messy.csv").write_bytes(f"付款记录\r\n\r\n{table};;;;;\r\n".encode("gbk"))

    clean = scores_of(tmp_path / "clean.parquet")
    assert (len(clean), clean["probability"].std() > 0.1) == (600, True)
    for name in ("sheet.xlsx", "lines.jsonl.gz", "messy.csv"):
        pd.testing.assert_frame_equal(scores_of(tmp_path / name), clean, check_exact=True)
