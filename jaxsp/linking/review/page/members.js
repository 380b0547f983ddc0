// The rows of one cluster as a table: the odd ones first, with their differences shaded.

const FIRST_MEMBERS = 20; // shown before the rest are asked for

// The same for cells that jaxsp reads as one value, such as a date in two forms.
function standardValue(row, place) {
  const column = run.tables[0].compared.findIndex((places) => String(places) === String(place));
  return row.values[column] || folded(row.cells[place]);
}

// For each compared column, the rows that have each value, the commonest first.
function commonValues(members, places) {
  function ofColumn(place) {
    const filled = members.filter((row) => row.cells[place]);
    const groups = grouped(filled, (row) => standardValue(row, place));
    return new Map([...groups].sort(([, a], [, b]) => b.length - a.length));
  }
  return new Map(places.map((place) => [place, ofColumn(place)]));
}

// Rows with a value that most do not have come first, and then it goes by fit.
function oddFirst(members, common) {
  function isUsual(row) {
    return [...common].every(([place, values]) => {
      return !row.cells[place] || standardValue(row, place) === values.keys().next().value;
    });
  }
  const usual = new Set(members.filter(isUsual));
  return [...members].sort((a, b) => usual.has(a) - usual.has(b) || a.fit - b.fit);
}

// Set beside the commonest value or, if no value is repeated, beside another.
function memberCell(row, place, values) {
  const text = row.cells[place];
  const [commonest, second] = values?.values() ?? [];
  const isCommonest = commonest && standardValue(commonest[0], place) === standardValue(row, place);
  const usual = isCommonest ? commonest.length === 1 && second : commonest;
  if (!text || !usual) return element("td", "", cellElement(text));
  const shaded = withDifferences(text, usual[0].cells[place]);
  return element("td", "differs", cellElement(text, isolated(shaded)));
}

// `controls` gives the cells that come before a row's own. `common` is from `commonValues`.
function memberTable(members, common, controls, shownIds) {
  const [table] = run.tables;
  const places = [...common.keys(), ...uncomparedColumns(table)];
  function memberLine(row) {
    const cells = places.map((place) => {
      const cell = memberCell(row, place, common.get(place));
      cell.dataset.name = row.cells[place] && table.columns[place];
      return cell;
    });
    const first = controls(row).map((control) => element("td", "control", control));
    return element("tr", "", first, cells);
  }
  const names = ["id", "fit", "", ...places.map((place) => table.columns[place])];
  const headings = names.map((name) => element("th", "", isolated(name)));
  const header = element("thead", "", element("tr", "", headings));
  const ordered = oddFirst(members, common);
  const body = element("tbody");
  function show(count) {
    for (const row of ordered.slice(body.children.length, count)) {
      body.append(memberLine(row));
      shownIds.add(row.id);
    }
    more.hidden = body.children.length === members.length;
  }
  const more = button(`Show all ${number(members.length)} rows`, () => show(members.length));
  // What was in view before a mark stays in view after it.
  const wasOpen = members.filter(({ id }) => shownIds.has(id)).length > 2 * FIRST_MEMBERS;
  show(wasOpen || members.length <= 1.5 * FIRST_MEMBERS ? members.length : FIRST_MEMBERS);
  return [element("div", "wide", element("table", "members", header, body)), more];
}
