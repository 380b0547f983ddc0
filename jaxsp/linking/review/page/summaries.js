// What each threshold gives, the labels so far, and whether more would help.

const FEW_CHANGES = 0.005; // as a share of the rows

function showThresholds() {
  const names = ["flag", ...Object.keys(run.thresholds[0][1])];
  const lines = run.thresholds.map(([threshold, counts]) => {
    const inUse = threshold === run.threshold;
    const flag = [element("code", "", `--threshold ${threshold}`), inUse && " (this run)"];
    const cells = [flag, ...Object.values(counts).map(number)];
    return element("tr", inUse ? "in-use" : "", cells.map((cell) => element("td", "", cell)));
  });
  const header = element("tr", "", names.map((name) => element("th", "", name)));
  find("#summary .content").replaceChildren(element("table", "", header, lines));
}

function outlook() {
  if (!questions.length) return "No pair is left to ask about.";
  const done = questions.filter(isAnswered).length;
  const [sofar, all] = [run.changes[done - 1] ?? 0, run.changes[questions.length - 1]];
  const rest = Math.max(all - sofar, 0);
  const decisions = (count) => counted(Math.round(count), "other decision");
  const sentences = [
    done && `The model expects your ${counted(done, "answer")} here to change about ${decisions(sofar)}.`,
    done < questions.length &&
      `${done ? "It" : "The model"} expects the ${counted(questions.length - done, "unanswered pair")} to change about ${decisions(rest)}.`,
    rest < Math.max(FEW_CHANGES * run.tables[0].total, 1)
      ? "So more labels on this page would now teach it little."
      : "So more labels should still help.",
  ];
  return sentences.filter(Boolean).join(" ");
}

function showLabels() {
  const pairOf = new Map(pairs.map((pair) => [keyOf(idsOf(pair)), pair]));
  const card = ({ ids }) =>
    pairOf.has(keyOf(ids))
      ? pairCard(pairOf.get(keyOf(ids)))
      : labelledCard(ids, element("b", "", `Rows ${ids.map(shownId).join(" and ")}`), []);
  const latestFirst = allLabels().reverse();
  showInPages(find("#labels .content"), latestFirst, card, "label");
  find("#progress").textContent = outlook();
}
