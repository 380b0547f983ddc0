// Whole clusters. Each decision on one becomes labels on pairs of its rows, under one name.

function findClusters() {
  const byId = new Map();
  for (const row of chosenRows.filter((row) => oneTable && row.links)) {
    if (!byId.has(row.cluster)) byId.set(row.cluster, []);
    byId.get(row.cluster).push(row);
  }
  const weakest = (members) => members.reduce((least, row) => Math.min(least, row.fit), 1);
  const found = [...byId.values()].filter((members) => members.length > 1);
  return found.sort((a, b) => weakest(a) - weakest(b));
}

const clusters = findClusters();

function labelsWithin(members) {
  const ids = new Set(members.map((row) => row.id));
  return allLabels().filter((mark) => mark.label !== null && mark.ids.every((id) => ids.has(id)));
}

const decisionName = (kind, row) => `${kind} ${shownId(row.id)}`;

// The parts are each one thing, and differ from each other. That replaces what was said before.
function markParts(members, parts) {
  const name = decisionName(parts.length > 1 ? "split" : "confirm", parts.at(-1)[0]);
  const withdrawn = labelsWithin(members).map(({ ids }) => [ids, null]);
  const matches = parts.flatMap(([first, ...rest]) =>
    rest.map((row) => [[first.id, row.id], 1, name]),
  );
  const apart = parts.slice(1).map(([first]) => [[parts[0][0].id, first.id], 0, name]);
  mark([...withdrawn, ...matches, ...apart]);
}

// The rows that were matched with this one stay matched with each other.
function takeOut(members, row) {
  const matches = allLabels().filter(({ ids, label }) => label === 1 && ids.includes(row.id));
  const [heir, ...others] = matches.map(({ ids }) => ids.find((id) => id !== row.id));
  const passedOn = others.map((id, k) => [[heir, id], 1, matches[k + 1].decision]);
  const rest = members.filter((other) => other !== row);
  const apart = rest.map((other) => [[row.id, other.id], 0, decisionName("take out", row)]);
  mark([...matches.map(({ ids }) => [ids, null]), ...passedOn, ...apart]);
}

function showVerdict(card) {
  const labels = labelsWithin(card.members);
  const apart = labels.filter(({ label }) => label === 0).length;
  const matches = labels.length - apart;
  const confirmed = !apart && matches >= card.members.length - 1;
  card.dataset.label = apart ? 0 : confirmed ? 1 : "";
  const tally = `Labels: ${number(matches)} together, ${number(apart)} apart.`;
  card.querySelector(".verdict").textContent = confirmed ? "Confirmed." : labels.length ? tally : "";
}

function clusterCard(members) {
  const [table] = run.tables;
  const places = [...new Set(table.compared.flat()), ...uncomparedColumns(table)];
  const boxes = members.map((row) =>
    Object.assign(element("input"), { type: "checkbox", ariaLabel: `Tick row ${shownId(row.id)}` }),
  );
  const parts = () => [false, true].map((on) => members.filter((_, k) => boxes[k].checked === on));
  const split = button("Split off the ticked rows", () => markParts(members, parts()));
  const names = ["id", "fit", "", ...places.map((place) => table.columns[place])];
  const lines = members.map((row, k) => {
    const cells = [
      element("label", "bar", boxes[k], shownId(row.id)),
      row.fit.toFixed(2),
      button("Take out", () => takeOut(members, row), "more"),
      ...places.map((place) => cellElement(row.cells[place])),
    ];
    return element("tr", "", cells.map((cell) => element("td", "", cell)));
  });
  const size = members[0].links + 1;
  const shown = size > members.length ? `, of which ${number(members.length)} are here` : "";
  const top = element(
    "div",
    "bar",
    element("b", "", `Cluster ${members[0].cluster}: ${counted(size, "row")}${shown}`),
    element("span", "note verdict"),
    element("span", "answers bar", button("Confirm", () => markParts(members, [members])), split),
  );
  const header = element("tr", "", names.map((name) => element("th", "", name)));
  const body = element("div", "wide", element("table", "members", header, lines));
  const card = Object.assign(element("article", "cluster", top, body), { members });
  split.disabled = true;
  card.addEventListener("change", () => {
    split.disabled = parts().some((part) => !part.length);
  });
  showVerdict(card);
  return card;
}

function showClusters() {
  const wanted = searchFor(find("#clusters input").value);
  const found = clusters.filter((members) => members.some(wanted));
  showInPages(find("#clusters .content"), found, clusterCard, "cluster");
}
