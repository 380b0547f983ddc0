// The run, and the rows and pairs that the page holds.

const run = JSON.parse(find("#run").textContent);
const excerpt = JSON.parse(find("#excerpt").textContent);
const oneTable = run.tables.length === 1;
const rows = excerpt.rows;
const chosenRows = rows.filter((row) => row.chosen);
const rowById = run.tables.map(() => new Map());

for (const row of rows) {
  row.pairs = [];
  rowById[row.side].set(row.id, row);
}
const pairs = excerpt.pairs.map(([places, probability, linked, candidate, states, shares]) => {
  const ends = places.map((place) => rows[place]);
  const pair = { rows: ends, probability, linked, candidate, states, shares };
  for (const row of ends) row.pairs.push(pair);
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
const idsOf = (pair) => idsIn(pair.rows);
const partnerOf = (row, pair) => pair.rows.find((other) => other !== row);
const bestFirst = (a, b) => b.linked - a.linked || b.probability - a.probability;
const rowsWith = (ids) => ids.map((id, side) => rowById.at(-side).get(id) ?? null);

function pairWith(ids) {
  const [one, other] = rowsWith(ids);
  return one?.pairs.find((pair) => partnerOf(one, pair) === other);
}

const comparedCells = (row, column) =>
  tableOf(row)
    .compared[column].map((place) => row.cells[place])
    .filter(Boolean);

function uncomparedColumns(table) {
  const compared = new Set([table.idColumn, ...table.compared.flat()]);
  return [...table.columns.keys()].filter((place) => !compared.has(place));
}
