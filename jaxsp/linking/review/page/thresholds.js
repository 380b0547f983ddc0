// What each threshold gives: its figures, and the pairs that come, go or are missed.

const pairNoun = oneTable ? "pair" : "link";
const LIST_TITLES = {
  gained: (count) =>
    `${counted(count, pairNoun)} would ${oneTable ? "come into one cluster" : "be added"}`,
  lost: (count) => `${counted(count, pairNoun)} would ${oneTable ? "be split up" : "be dropped"}`,
  missed: (count) => `${counted(count, `true ${pairNoun}`)} would be missed`,
};

// The excerpt's lists come in the order of the thresholds and their totals.
const pendingLists = excerpt.lists.values();
for (const at of run.thresholds) {
  const named = Object.keys(at.totals).map((name) => [name, pendingLists.next().value]);
  at.lists = Object.fromEntries(named);
}

function briefPair(place) {
  const pair = pairs[place];
  const sides = element("span", "both", pair.rows.map(rowSummary));
  const summary = [element("span", "note", probabilityText(pair.probability)), sides];
  return foldedAway(element("span", "brief", summary), (content) =>
    content.append(pairCard(idsOf(pair))),
  );
}

function listOfPairs(at, name) {
  const [total, places, list] = [at.totals[name], at.lists[name], element("div")];
  if (!total && (name !== "missed" || !at.inUse)) return "";
  showInPages(list, places, briefPair);
  const sample = places.length < total && `Here are ${number(places.length)} of them.`;
  return element(
    "div",
    name,
    element("h3", "", LIST_TITLES[name](total)),
    element("p", "note", sample),
    list,
  );
}

function showThreshold() {
  const place = find("#threshold").valueAsNumber;
  const at = run.thresholds[place];
  const flag = [
    element("code", "", `--threshold ${at.threshold}`),
    ", or in Python ",
    element("code", "", `threshold=${at.threshold}`),
  ];
  const isSame = !at.totals.gained && !at.totals.lost;
  const advice = at.inUse
    ? [`This run's threshold is ${at.threshold}. Move it to see what changes.`]
    : ["To apply it, run again with ", ...flag, isSame ? ". Nothing would change." : "."];
  find("#flag").replaceChildren(...advice);
  find("#threshold").ariaValueText = at.threshold;
  find("#changes").replaceChildren(...Object.keys(at.totals).map((name) => listOfPairs(at, name)));
  document.querySelectorAll("#summary tbody.thresholds tr").forEach((line, k) => {
    line.classList.toggle("chosen", k === place);
  });
}

function setUpThresholds() {
  const slider = find("#threshold");
  const lines = run.thresholds.map(({ threshold, inUse, figures }, k) => {
    const cells = [`${threshold}${inUse ? " (this run)" : ""}`, ...Object.values(figures)];
    const line = element(
      "tr",
      "",
      cells.map((cell) => element("td", "", cell)),
    );
    line.addEventListener("click", () => {
      slider.value = k;
      showThreshold();
    });
    return line;
  });
  const names = ["threshold", ...Object.keys(run.thresholds[0].figures)];
  const header = element(
    "thead",
    "",
    element(
      "tr",
      "",
      names.map((name) => element("th", "", name)),
    ),
  );
  find("#summary .content").replaceChildren(
    element("table", "", header, element("tbody", "thresholds", lines)),
  );
  slider.max = lines.length - 1;
  slider.value = run.thresholds.findIndex(({ inUse }) => inUse);
  slider.addEventListener("input", showThreshold);
}
