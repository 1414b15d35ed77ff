// Name search that ignores case, accents, punctuation and word order, and reads "&" and " + " as "and".
// `poe_cvx.web.artists` uses the same rule.

const foldCaseAndAccents = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const splitNormalisedWords = (text) =>
  foldCaseAndAccents(text)
    .replace(/&| \+ /g, " and ")
    .trim()
    .split(/\s+/);
const stripPunctuation = (word) => word.replace(/[^\p{L}\p{N}]/gu, "") || word; // a name may be all punctuation
const extractSearchTerms = (text) => splitNormalisedWords(text).map(stripPunctuation);

/** Return a function that finds the `entries` (`name`, optional `id`) containing every query term, best first. */
export function createNameSearch(entries) {
  const indexedEntries = entries.map((entry) => {
    const words = extractSearchTerms(entry.name);
    return { entry, words, name: words.join(""), id: extractSearchTerms(entry.id ?? "").join("") };
  });
  return (text) => {
    const queryTerms = extractSearchTerms(text);
    const joinedQuery = queryTerms.join("");
    const computeRank = ({ words, name, id }) =>
      [
        name === joinedQuery || id === joinedQuery,
        name.startsWith(joinedQuery),
        queryTerms.every((term) => words.some((word) => word.startsWith(term))),
        true,
      ].indexOf(true);
    return indexedEntries
      .filter(({ name, id }) => queryTerms.every((term) => name.includes(term) || id.includes(term)))
      .map((indexedEntry) => [computeRank(indexedEntry), indexedEntry.entry])
      .sort(([a], [b]) => a - b)
      .map(([, entry]) => entry);
  };
}
