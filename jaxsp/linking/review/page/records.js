// Any row, with its links and runners-up, and a way to link it to any other.

function rowStatus(row) {
  if (oneTable) return row.links ? counted(row.links, "duplicate") : "no duplicate";
  return row.links ? counted(row.links, "link") : "no link";
}

// Where a row may have only one link, the new one replaces it.
function linkTo(row, id) {
  const ids = row.side ? [id, row.id] : [row.id, id];
  const links = rowsWith(ids)
    .flatMap((end) => end?.pairs ?? [])
    .filter((pair) => pair.linked);
  const sides = run.oneToOne ? [row.side] : run.top === 1 ? [0] : [];
  mark(relinked(state, ids, links.map(idsOf), sides));
}

function partnerChooser(row, afterChoosing) {
  const [table, known] = [run.tables[1 - row.side], rowById[1 - row.side]];
  function choice(id, describe) {
    function choose() {
      linkTo(row, id);
      afterChoosing();
    }
    return { describe, choose };
  }
  return chooser(`Not listed? Search ${table.name}`, "Link to this", (query) => {
    if (!query) return [];
    const found = searched([...known.values()], query);
    const choices = found.map((other) => choice(other.id, () => rowSummary(other)));
    if (known.size === table.total || known.has(query)) return choices;
    const unseen = () =>
      element("span", "", "The id ", isolated(query), ", if there is one off this page");
    return [...choices.slice(0, CHOICES - 1), choice(query, unseen)];
  });
}

// Its matches come first, and then its candidates.
function pairsOfRow(row) {
  const isOwn = ({ ids }) => (oneTable ? ids.includes(row.id) : ids[row.side] === row.id);
  const matches = labelsOf(state)
    .filter(isMatch)
    .filter(isOwn)
    .map(({ ids }) => ids);
  const every = [...matches, ...[...row.pairs].sort(bestFirst).map(idsOf)];
  return [...grouped(every, (ids) => keyOf(state, ids)).values()].map(([ids]) => ids);
}

function showRecord(row, content) {
  const list = element("div");
  showInPages(list, pairsOfRow(row), (ids) => pairCard(ids), "candidate");
  const correction = oneTable
    ? element(
        "p",
        "",
        button("Show its cluster, to correct or join it", () => showClusterOf(row)),
      )
    : partnerChooser(row, () => showRecord(row, content));
  content.replaceChildren(correction, list);
}

function recordElement(row) {
  const best = row.pairs.reduce((most, pair) => Math.max(most, pair.probability), -1);
  const score = best < 0 ? "" : `, best ${probabilityText(best)}`;
  const status = `: ${rowStatus(row)} in this run${score})`;
  const note = element("span", "note", " (", isolated(tableOf(row).name), status);
  return foldedAway([rowSummary(row), note], (content) => showRecord(row, content));
}

const ROW_FILTERS = oneTable
  ? [
      ["All rows", () => true],
      ["Rows with a duplicate", (row) => row.links],
      ["Rows with no duplicate", (row) => !row.links],
    ]
  : [
      ["All rows", () => true],
      ...run.tables.flatMap(({ name }, side) => [
        [`Linked rows of ${name}`, (row) => row.side === side && row.links],
        [`Rows of ${name} with no link`, (row) => row.side === side && !row.links],
      ]),
    ];

function showRecords() {
  const [, wanted] = ROW_FILTERS[find("#records select").selectedIndex];
  const query = find("#record-search").value;
  const found = searched((query.trim() ? rows : chosenRows).filter(wanted), query);
  showInPages(find("#records .content"), found, recordElement, "row");
  if (found.length === 1 || found[0]?.id === query.trim())
    find("#records .content details").open = true;
}
