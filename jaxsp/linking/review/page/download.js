// The labels as a CSV file.

// The ' keeps an id such as =1+1 text in a spreadsheet, and jaxsp takes it off again.
const csvCell = (id) => `"${id.replace(/^[=+@-]/, "'$&").replaceAll('"', '""')}"`;

function labelsAsCsv() {
  const given = [...(run.ofAnIndex ? withdrawalsOf(state) : []), ...labelsOf(state)];
  const hasDecisions = given.some(({ decision }) => decision);
  const ofRow = run.withSources ? ["source", "id"] : ["id"];
  const header = ["left", "right"].flatMap((side) => ofRow.map((name) => `${side}_${name}`));
  const lines = given.map(({ ids, label, decision }) => {
    const cells = [...ids.flatMap(sourceAndId).map(csvCell), label];
    return hasDecisions ? [...cells, csvCell(decision)] : cells;
  });
  header.push(...(hasDecisions ? ["label", "decision"] : ["label"]));
  return [header, ...lines].map((cells) => `${cells}\n`);
}

function download() {
  const link = element("a");
  link.href = URL.createObjectURL(new Blob(labelsAsCsv(), { type: "text/csv" }));
  link.download = "labels.csv";
  link.click();
  state = afterDownload(state);
  save();
  unsaved = false;
}
