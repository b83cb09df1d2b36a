// Adds to Sphinx's search: a lesson for a pasted error, and an excerpt under each result.
// EXCERPTS is written by retrybook/excerpts.py. The other globals are Sphinx's.
(() => {
  const query = (new URLSearchParams(location.search).get("q") ?? "").toLowerCase();
  const WORD = /([\p{Letter}\p{Number}_]+)/u;
  const LONGEST_EXCERPT = 320;
  const BEFORE_A_MATCH = 80;
  const WORDS_IN_A_LONG_ERROR = 7;

  const stemmer = new Stemmer();
  const stems = new Map();
  function stem(word) {
    if (!stems.has(word)) stems.set(word, stemmer.stemWord(word.toLowerCase()));
    return stems.get(word);
  }
  const terms = splitQuery(query).filter((word) => !stopwords.includes(word)).map(stem);

  // As Sphinx does, take part of a word only for a term that is nowhere a whole one.
  function matches(word, term) {
    if (stem(word) === term) return true;
    const partial = term.length > 2 && !Object.hasOwn(Search._index.terms, term);
    return partial && word.toLowerCase().includes(term);
  }
  const isMatch = (word) => terms.some((term) => matches(word, term));

  function best(items, score) {
    const scores = items.map(score);
    const highest = Math.max(0, ...scores);
    return highest > 0 ? items[scores.indexOf(highest)] : undefined;
  }

  // Without punctuation: a log has `Error('text')` where a traceback has `Error: text`.
  const plain = (text) => ` ${splitQuery(text.toLowerCase()).join(" ")} `;
  const phrase = plain(query);

  // A long error may differ by a word, as when it names the reader's model and not the lesson's.
  function queryHolds(error) {
    const words = splitQuery(error);
    if (words.length < WORDS_IN_A_LONG_ERROR) return phrase.includes(error);
    return words.some((_, n) => new RegExp(` ${words.with(n, "\\S+").join(" ")} `).test(phrase));
  }

  // From 0 to 1. The query may hold the whole error, or be at least half of it.
  function likeness(symptom) {
    const error = plain(symptom.error);
    if (queryHolds(error)) return Math.min(1, error.length / phrase.length);
    const share = phrase.length / error.length;
    return error.includes(phrase) && share >= 0.5 ? share : 0;
  }

  function relevance({ text }) {
    const words = splitQuery(text);
    const found = terms.filter((term) => words.some((word) => matches(word, term))).length;
    return found && found + (plain(text).includes(phrase) ? 0.5 : 0);
  }

  // Sphinx writes a result's title as HTML, and has escaped only the page's part of it.
  function asHtml(name, title, anchor) {
    const page = Search._index.titles[Search._index.docnames.indexOf(name)];
    if (!anchor || !title.startsWith(`${page} > `)) return page;
    return `${page} > ${new Option(title.slice(`${page} > `.length)).innerHTML}`;
  }

  // Each page is listed once, and above all for an error among its symptoms. Sphinx alone would
  // miss a line from a log, whose names and ids are on no page.
  const sphinxResults = Search._performSearch;
  Search._performSearch = (...parsedQuery) => {
    const byPage = new Map();
    for (const [name, title, anchor, , score] of sphinxResults(...parsedQuery)) {
      const earlier = byPage.get(name);
      const heading = earlier?.anchor && !anchor ? earlier : { title, anchor };
      byPage.set(name, { ...heading, score: score + (earlier?.score ?? 0) });
    }
    const topScore = Math.max(0, ...[...byPage.values()].map(({ score }) => score));
    Search._index.docnames.forEach((name, n) => {
      const symptom = best(EXCERPTS[name].symptoms, likeness);
      if (!symptom) return;
      const score = topScore + likeness(symptom);
      byPage.set(name, { title: Search._index.titles[n], anchor: "", score });
    });
    return [...byPage]
      .map(([name, { title, anchor, score }]) => {
        return [name, asHtml(name, title, anchor), anchor, null, score];
      })
      .sort(_orderResultsByScoreThenName);
  };

  function shortened(text) {
    if (text.length <= LONGEST_EXCERPT) return text;
    const match = Math.max(0, text.indexOf(splitQuery(text).find(isMatch)));
    const start = text.lastIndexOf(" ", match - BEFORE_A_MATCH) + 1;
    const end = text.indexOf(" ", start + LONGEST_EXCERPT);
    return (start ? "… " : "") + (end < 0 ? text.slice(start) : `${text.slice(start, end)} …`);
  }

  function marked(text) {
    return text.split(WORD).map((part) => {
      if (!isMatch(part)) return part;
      const mark = document.createElement("mark");
      mark.textContent = part;
      return mark;
    });
  }

  // Prose comes first, so that it wins a tie.
  function passagesOf(sections) {
    return ["prose", "lines"].flatMap((kind) =>
      Object.entries(sections).flatMap(([id, texts]) => texts[kind].map((text) => ({ id, text }))),
    );
  }

  function addExcerpt(link) {
    const [name, section] = link.getAttribute("href").split(/\.html#?/);
    const { sections, symptoms } = EXCERPTS[name];
    const excerpt = document.createElement("p");
    excerpt.className = "context";
    link.after(excerpt);

    const symptom = best(symptoms, likeness);
    if (symptom) {
      const cause = `Likely cause: ${symptom.cause}`;
      excerpt.append(...marked(symptom.error), document.createElement("br"), cause);
      return;
    }
    const passages = passagesOf(sections);
    const [opening] = passages;
    const found = section ? passages.find(({ id }) => id === section) : best(passages, relevance);
    const { id, text } = found ?? opening;
    excerpt.append(...marked(shortened(text)));
    if (id !== opening.id) link.setAttribute("href", `${name}.html#${id}`);
  }

  new MutationObserver(() => {
    document.querySelectorAll("ul.search > li > a:only-child").forEach(addExcerpt);
  }).observe(document.getElementById("search-results"), { childList: true, subtree: true });
})();
