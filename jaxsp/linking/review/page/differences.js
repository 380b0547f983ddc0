// Shades what one text has and the other lacks. The text stays as it was typed, and is cut only
// between whole characters as a reader sees them.

function segments(text, granularity) {
  return Array.from(new Intl.Segmenter("en", { granularity }).segment(text), (s) => s.segment);
}

const lettersOf = (word) => segments(word, "grapheme");

// How many letters two words share at the start, and then at the end.
function sharedEnds(one, other) {
  const most = Math.min(one.length, other.length);
  let [start, end] = [0, 0];
  while (start < most && one[start] === other[start]) start++;
  while (start + end < most && one.at(-1 - end) === other.at(-1 - end)) end++;
  return [start, end];
}

// Only its differing middle, if one of the other words shares at least half of it.
function shadedWord(word, others) {
  const letters = lettersOf(word);
  const plain = letters.map(folded);
  const ends = others.map((other) => sharedEnds(plain, other));
  const [start, end] = ends.reduce((a, b) => (b[0] + b[1] > a[0] + a[1] ? b : a), [0, 0]);
  if (2 * (start + end) < plain.length) return [element("mark", "", word)];
  const parts = [[0, start], [start, plain.length - end], [plain.length - end]];
  const [before, middle, after] = parts.map((part) => letters.slice(...part).join(""));
  return [before, middle && element("mark", "", middle), after];
}

function withDifferences(text, otherText) {
  const [words, otherWords] = [text, otherText].map((whole) => segments(whole, "word"));
  const [ours, theirs] = [words, otherWords].map((list) => new Set(list.map(folded)));
  const unshared = otherWords.filter((word) => !ours.has(folded(word)));
  const others = unshared.map((word) => lettersOf(word).map(folded));
  return words.flatMap((word) =>
    theirs.has(folded(word)) || !word.trim() ? [word] : shadedWord(word, others),
  );
}
