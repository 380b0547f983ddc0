// Finding rows by id, by cluster number or by their text.

const CHOICES = 8; // shown at once
const SUMMARY_LENGTH = 60; // of a cell, in a row's one-line summary

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();

// Gives a row's rank, the best lowest, or Infinity if the query does not find it.
function rankingFor(query) {
  const whole = folded(query);
  const words = whole.split(/\s+/);
  const [, named, cluster] = whole.match(/^(cluster\s*|#)?(\d+)$/) ?? [];
  return (row) => {
    if (!whole || row.id === query.trim()) return 0;
    row.search ??= [shownId(row.id), sourceAndId(row.id).at(-1), ...row.cells].map(folded);
    if (row.search[0] === whole || row.search[1] === whole) return 1;
    if (cluster && row.cluster === Number(cluster)) return 2;
    if (row.search.includes(whole)) return 3;
    const hasWords = words.every((word) => row.search.some((cell) => cell.includes(word)));
    return hasWords && !(named && oneTable) ? 4 : Infinity;
  };
}

// The items with a row that the query finds. Those of equal rank keep their order.
function searched(items, query, rowsOfItem = (row) => [row]) {
  const rankOf = rankingFor(query);
  const best = (item) =>
    rowsOfItem(item).reduce((least, row) => Math.min(least, rankOf(row)), Infinity);
  const ranked = items.map((item) => [best(item), item]).filter(([rank]) => rank < Infinity);
  return ranked.sort(([a], [b]) => a - b).map(([, item]) => item);
}

function shortened(text) {
  const letters = lettersOf(text.slice(0, 4 * SUMMARY_LENGTH));
  const brief = letters.slice(0, SUMMARY_LENGTH).join("");
  return brief === text ? text : `${brief}…`;
}

function rowSummary(row) {
  const cells = run.compared.flatMap((_, column) => comparedCells(row, column));
  const id = element("b", "", isolated(shownId(row.id)));
  return element("span", "", id, " ", separatedBy(" · ", cells.map(shortened).map(isolated)));
}

// A search box, and a button for each of the best things that it finds.
// `choicesFor` gives, for a query that may be empty, a list of { describe, choose }.
function chooser(prompt, action, choicesFor) {
  const box = Object.assign(element("input"), {
    type: "search",
    placeholder: prompt,
    ariaLabel: prompt,
  });
  const list = element("div");
  function show() {
    const choices = choicesFor(box.value.trim());
    const lines = choices
      .slice(0, CHOICES)
      .map(({ describe, choose }) => element("p", "choice", button(action, choose), describe()));
    const more = choices.length - lines.length;
    const remark = more
      ? `And ${number(more)} more.`
      : !lines.length && box.value && "Nothing is found.";
    list.replaceChildren(...lines, element("p", "note", remark));
  }
  box.addEventListener("input", show);
  show();
  return element("div", "chooser", element("p", "bar", box), list);
}
