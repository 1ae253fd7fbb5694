"""Real runs for the pages to report on, and a reader of the pages."""

from datetime import UTC, date, datetime, time, timedelta
from html.parser import HTMLParser

from nbpipeline.lifecycle import running
from nbpipeline.report.rendering import render_page
from nbpipeline.report.run import Question, run_of
from nbpipeline.report.standalone import render

HOSTILE = '</title></svg><img src=x onerror="alert(1)">{{7*7}}&amp;'


def january(day):
    return date(2024, 1, day)


def morning_after(day, hour=9):
    return datetime.combine(day + timedelta(days=1), time(hour), UTC)


def night(pipeline, day, **options):
    return running.start(pipeline, day, now=morning_after(day, 2), **options).all_stages()


def document(pipeline, day):
    return Page(render(pipeline, morning_after(day)))


def day_page(pipeline, day, tab=None, **question):
    run = run_of(pipeline, day, "live", Question(**question))
    return Page(
        render_page("day", root="/air/pages", name=pipeline.name, day=day, run=run, tab=tab)
    )


class Page(HTMLParser):
    """The text that a reader sees, the elements, and the titles of the charts with a mark."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.charts, self._words = [], [], []
        self.feed(html)
        self.text = " ".join(" ".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.elements.append((tag, attributes))
        if "aria-label" in attributes:
            self._chart = attributes["aria-label"]
        if tag == "path" and attributes["d"] and "guide" not in attributes.get("class", "guide"):
            self.charts.append(self._chart)

    def handle_data(self, data):
        if self.lasttag not in ("style", "script"):
            self._words.append(data)

    def links(self):
        return [attributes["href"] for tag, attributes in self.elements if tag == "a"]

    def days(self):
        """Each day's state in the calendar."""
        cells = (one for _, one in self.elements if one.get("class", "").startswith("day "))
        return dict(cell["title"].split(": ") for cell in cells)
