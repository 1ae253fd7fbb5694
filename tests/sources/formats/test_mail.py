"""Mail as people keep it: folders of text or .eml files, Maildirs and mbox files."""

import gzip
import mailbox
import random
from datetime import date
from email.message import EmailMessage

import pandas as pd
import pytest

from tests.pipelines import command
from tests.sources.tables import rows_of, saved

WORDS = {
    "ham": "meeting notes lunch report thanks tomorrow café the a you",
    "spam": "winner prize cheap pills offer click café the a you",
}
FEATURES = {"subject": "text", "sender_domain": "category", "body": "text"}


def message(label, number):
    rng, mail = random.Random(number), EmailMessage()
    words = WORDS[label].split()
    mail["From"] = f"Ann <ann{number}@{rng.choice(['A.example', 'b.example'])}>"
    mail["Subject"] = " ".join(rng.choices(words, k=3))
    mail["Date"] = "Sun, 01 Mar 2026 23:30:00 -0500"
    mail.set_content(" ".join(rng.choices(words, k=rng.randrange(5, 30))))
    return mail


def keep(folder, form, count=40):
    folder.mkdir()
    for label in WORDS:
        messages = [message(label, number) for number in range(count)]
        if form in ("mbox", "maildir"):
            box = mailbox.Maildir(folder / label) if form == "maildir" else None
            box = mailbox.mbox(folder / f"{label}.mbox") if box is None else box
            for mail in messages:
                box.add(mail)
            box.close()
            continue
        for number, mail in enumerate(messages):
            content = mail.get_content() if form == "txt" else bytes(mail)
            saved(folder, content, f"{label}/{number}.{form}")
    return folder


@pytest.mark.parametrize("form", ["eml", "txt", "7c53336b", "mbox", "maildir"])
def test_each_message_is_a_row_labelled_by_its_folder(tmp_path, form):
    rows = rows_of(keep(tmp_path / "mail", form), "label", id="file")
    expected = [
        (label, message(label, n).get_content().strip()) for label in WORDS for n in range(40)
    ]
    assert sorted(zip(rows["__label"], rows["body"], strict=True)) == sorted(expected)
    assert len(set(rows["__id"])) == 80
    assert set(rows.get("sender_domain", ())) == (
        {"a.example", "b.example"} if form != "txt" else set()
    )


def test_init_run_and_score_on_a_folder_of_mail(tmp_path):
    mail, file, out = keep(tmp_path / "mail", "eml", 100), tmp_path / "a.yaml", tmp_path / "a.csv"
    assert command("init", mail, "--target", "folder", "-o", file).code == 0
    assert command("run", file).code == 0
    for label in WORDS:
        new = saved(tmp_path, bytes(message(label, 1000)), "new.eml")
        assert command("score", file, new, "-o", out).code == 0
        assert pd.read_csv(out)["prediction"].tolist() == [label]


def test_encoded_html_and_broken_messages_are_read(tmp_path):
    html = EmailMessage()
    html["Subject"], html["Date"] = "发票 offer", "Sun, 01 Mar 2026 23:30:00 -0500"
    html.set_content("<style>p {}</style><p>Buy&nbsp;<b>now</b></p>", subtype="html", cte="base64")
    html.add_attachment("secret", filename="a.txt")
    broken = (
        b"From: nobody\nSubject: caf\xe9\nDate: soon\nContent-Type: text/plain; charset=x\n\nhi"
    )
    saved(tmp_path, bytes(html), "mail/spam/2026/1.eml")
    saved(tmp_path, gzip.compress(broken), "mail/ham/1.eml.gz")
    rows = rows_of(tmp_path / "mail", "label", features=FEATURES, time="date", classes=list(WORDS))
    assert (rows["subject"], rows["body"]) == (["café", "发票 offer"], ["hi", "Buy now"])
    assert (rows["__label"], rows["__day"]) == (["ham", "spam"], [None, date(2026, 3, 2)])


@pytest.mark.parametrize("sent", [" Sun Mar  1 10:00:00 2026", ""])
def test_a_line_that_starts_with_from_splits_no_message(tmp_path, sent):
    start = f"From a@b.example{sent}\nSubject: hi\n\n"
    file = saved(tmp_path, f"{start}From here on, 10:30\n\n{start}two\n", "spam.mbox")
    rows = rows_of(file, "label", features=FEATURES, classes=list(WORDS))
    assert (rows["body"], rows["__label"]) == (["From here on, 10:30", "two"], ["spam"] * 2)


@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_a_folder_of_tables_in_text_files_is_not_mail(tmp_path, separator):
    for name in ("west/part-0", "east/a.txt"):
        saved(tmp_path, "x,y\n1.5,a\n2.5,b\n".replace(",", separator), f"in/{name}")
    assert rows_of(tmp_path / "in")["x"] == [1.5, 2.5] * 2
