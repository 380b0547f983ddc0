// The run, and the rows and pairs that the page holds.

const run = JSON.parse(find("#run").textContent);
const excerpt = JSON.parse(find("#excerpt").textContent);
const oneTable = run.tables.length === 1;
const rows = excerpt.rows;
const chosenRows = rows.filter((row) => row.chosen);

for (const row of rows) row.pairs = [];
const pairs = excerpt.pairs.map(([places, probability, linked, states, shares]) => {
  const pair = { rows: places.map((place) => rows[place]), probability, linked, states, shares };
  for (const row of pair.rows) row.pairs.push(pair);
  return pair;
});

// In an index of several tables, an id begins with its source and this character.
const SOURCE_MARK = "\x1f";

function sourceAndId(id) {
  const at = id.indexOf(SOURCE_MARK);
  return run.withSources ? [id.slice(0, at), id.slice(at + 1)] : [id];
}

const shownId = (id) => sourceAndId(id).join(" ");
const tableOf = (row) => run.tables[row.side];
const idsOf = (pair) => pair.rows.map((row) => row.id);
const partnerOf = (row, pair) => pair.rows.find((other) => other !== row);
const bestFirst = (a, b) => b.linked - a.linked || b.probability - a.probability;

function comparedText(row, column) {
  const cells = tableOf(row).compared[column].map((place) => row.cells[place]);
  return cells.filter(Boolean).join(" ");
}

function uncomparedColumns(table) {
  const compared = new Set([table.idColumn, ...table.compared.flat()]);
  return [...table.columns.keys()].filter((place) => !compared.has(place));
}

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

// Every word of the query must be somewhere in the row.
function searchFor(query) {
  const words = folded(query).split(/\s+/).filter(Boolean);
  return (row) =>
    words.every((word) => (row.search ??= folded([row.id, ...row.cells].join(" "))).includes(word));
}
