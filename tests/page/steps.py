"""What a person does on the page."""

import io

import pandas as pd

import jaxsp

_ENDS = ["Engineering Ltd", "Engineering Limited", "Engineering", "Enginering Ltd"]
_FIRMS = {
    "n": [f"Northumberland Maritime {end}" for end in [*_ENDS, *_ENDS[:2]]],
    "w": [f"Wexcombe Valley Precision {end}" for end in _ENDS],
    "g": [f"Gallowglass {end}" for end in ("Quarry Holdings", "Quary Holdings", "Quarry Holding")],
    "p": ["Pemberley Orchard Cider", "Pemberley Orchard Cider"],
    "a": ["Zed Bakery"],
    "b": ["Quill Press"],
    "c": ["Orbit Labs"],
}
FIRMS = pd.DataFrame(
    [(f"{firm}{k}", name) for firm, names in _FIRMS.items() for k, name in enumerate(names)],
    columns=["id", "name"],
)


def page_of(show, left, right):
    return show(jaxsp.link, [{"name": left}], [{"name": right}], "name")[1]


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def downloaded(page):
    with page.expect_download() as download:
        page.click("#download")
    return pd.read_csv(io.BytesIO(download.value.path().read_bytes()), dtype=str)


def marks(page):
    return int(page.inner_text("#count").split()[0])


def partition(clusters):
    return {frozenset(ids) for _, ids in clusters.groupby("cluster_id")["id"]}


class Corrections:
    """Presses the buttons of the clusters, and keeps the partition that a person would expect."""

    def __init__(self, page, expected):
        self.page, self.expected = page, expected

    def part(self, row):
        self.page.click("[data-view=clusters]")
        self.page.fill("#cluster-search", row)
        return self.page.locator(".part").filter(has=self.page.locator(f"label :text-is('{row}')"))

    def _with(self, row):
        return next(part for part in self.expected if row in part)

    def _expect(self, rows):
        """That these rows are one cluster, and that all else stays."""
        parts = [*(part - set(rows) for part in self.expected), frozenset(rows)]
        self.expected = set(filter(None, parts))

    def confirm(self, row):
        self.part(row).get_by_role("button", name="Confirm").click()

    def take_out(self, row):
        self.part(row).get_by_role("row").filter(has_text=row).get_by_text("Take out").click()
        self._expect([row])

    def split(self, rows):
        part = self.part(rows[0])
        for row in rows:
            part.get_by_label(f"Tick row {row}").check()
        part.get_by_role("button", name="Split off").click()
        self._expect(rows)

    def join(self, row, other):
        part = self.part(row)
        part.get_by_role("button", name="Join with").click()
        part.locator(".chooser input").fill(other)
        part.get_by_role("button", name="Join", exact=True).first.click()
        self._expect(self._with(row) | self._with(other))

    def put_back(self, row):
        button = self.part(row).get_by_role("button", name="Put back")
        home = button.get_attribute("title").split()[-1]
        button.click()
        self._expect(self._with(row) | self._with(home))

    def do_something(self, rng):
        row, other = rng.sample(list(FIRMS["id"]), 2)
        members, before = sorted(self._with(row)), self.expected
        buttons = self.part(row).get_by_role("button").all_inner_texts()
        actions = {
            "Confirm": lambda: self.confirm(row),
            "Take out": lambda: self.take_out(row),
            "Split off the ticked rows": lambda: self.split(rng.sample(members, 2)),
            "Put back": lambda: self.put_back(row),
            "Join with…": lambda: other in members or self.join(row, other),
        }
        actions[rng.choice(sorted(set(buttons)))]()
        if self.expected != before and rng.random() < 0.15:
            self.page.click("#undo")
            self.expected = before
        assert set(self.part(row).locator("label").all_inner_texts()) == self._with(row)
