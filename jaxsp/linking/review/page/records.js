// Any row, with its links and runners-up.

const SUMMARY_LENGTH = 160;

function rowStatus(row) {
  if (oneTable) return row.links ? counted(row.links, "duplicate") : "no duplicate";
  return row.links ? counted(row.links, "link") : "no link";
}

function recordElement(row) {
  const text = run.compared.map((_, column) => comparedText(row, column)).filter(Boolean).join(" · ");
  const letters = lettersOf(text.slice(0, 4 * SUMMARY_LENGTH));
  const brief = letters.slice(0, SUMMARY_LENGTH).join("");
  const pairs = [...row.pairs].sort(bestFirst);
  const best = pairs.length ? `, best ${probabilityText(pairs[0].probability)}` : "";
  const summary = element(
    "summary",
    "",
    element("b", "", `${shownId(row.id)} `),
    element("bdi", "", brief + (brief === text ? "" : "…")),
    element("span", "note", ` (${tableOf(row).name}: ${rowStatus(row)}${best})`),
  );
  const details = element("details", "", summary);
  const content = element("div");
  const fill = () => showInPages(content, pairs, (pair) => pairCard(pair), "candidate");
  details.addEventListener("toggle", fill, { once: true });
  details.append(content);
  return details;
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
  const found = chosenRows.filter(wanted).filter(searchFor(find("#records input").value));
  showInPages(find("#records .content"), found, recordElement, "row");
  if (found.length === 1) find("#records details").open = true;
}
