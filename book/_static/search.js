// Searches the site by section, for a few words or for lines pasted from a log.
// EXCERPTS is written by retrybook/excerpts.py. Stemmer and stopwords are Sphinx's.
(() => {
  const query = (new URLSearchParams(location.search).get("q") ?? "").trim();
  if (!query) return;
  const WORD = /([\p{Letter}\p{Number}_]+)/u;
  const LONGEST_EXCERPT = 320;
  const BEFORE_A_MATCH = 80;
  const MOST_NEAR_MISSES = 5;
  const ASKING = ["how", "why", "what", "do", "does", "i", "my"];
  // Many libraries have a class of each name, so the name alone explains no log line.
  const AMBIGUOUS = ["TimeoutError", "ConnectionError"];
  // What a log or a traceback has round its message. A paste has lost its line breaks.
  const FRAMING = [
    /\[[^[\]]*\b(DEBUG|INFO|WARNING|ERROR|CRITICAL)\b[^[\]]*\]/g,
    /\d{4}-\d\d-\d\d[ T][\d:.,]+Z?/g,
    /(Task )?[\w.]*\[?[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\]?/g,
    /Traceback \(most recent call last\):|File "[^"]*", line \d+(, in \S+)?/g,
  ];

  const element = (tag, properties, ...children) => {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  };
  const sum = numbers => numbers.reduce((total, number) => total + number, 0);

  function best(items, score) {
    const scores = items.map(score);
    const highest = scores.reduce((a, b) => Math.max(a, b), 0);
    return highest > 0 ? items[scores.indexOf(highest)] : undefined;
  }

  const stemmer = new Stemmer();
  const known = new Map();
  function stem(word) {
    if (!known.has(word)) known.set(word, stemmer.stemWord(word.toLowerCase()));
    return known.get(word);
  }
  // Without punctuation: a log has `Error('text')` where a traceback has `Error: text`.
  const wordsOf = text => text.replaceAll("\\n", " ").split(WORD).filter((_, n) => n % 2);
  const stemsOf = text => wordsOf(text).map(stem);
  const phraseOf = text => ` ${stemsOf(text).join(" ")} `;

  const message = FRAMING.reduce((text, framing) => text.replace(framing, " "), query);
  const isPasted = message !== query || /\w(Error|Exception)[:(]/.test(query);
  const phrase = phraseOf(message);
  const telling = wordsOf(message).filter(word => ![...stopwords, ...ASKING].includes(word.toLowerCase()));
  const terms = [...new Set((telling.length ? telling : wordsOf(message)).map(stem))];

  const sections = Object.entries(EXCERPTS).flatMap(([page, {about, sections, symptoms}]) =>
    sections.map((section, n) => {
      const own = symptoms.filter(({id}) => (id || sections[0].id) === section.id);
      // A pasted error gets a cause only from a symptom that quotes it.
      const told = own.filter(({errors}) => errors && !isPasted).map(({text, cause}) => ({text, cause}));
      // In this order, so that a symptom wins a tie, and prose wins over code.
      const passages = [...told, ...[...section.prose, ...section.lines].map(text => ({text}))];
      const counts = new Map();
      for (const word of stemsOf([section.heading, ...passages.map(({text}) => text)].join(" "))) {
        counts.set(word, (counts.get(word) ?? 0) + 1);
      }
      return {...section, page, about, title: sections[0].heading, isFirst: !n, symptoms: own, passages, counts};
    }),
  );

  // Errors that a lesson quotes

  // Any number will do for a count or a channel, but "180s" is not "60s".
  const masked = text => wordsOf(text).map(word => /^\d+$/.test(word) ? "0" : stem(word));
  const pasted = masked(message);

  /** How many letters of an error the query holds. A long one may name other models or types. */
  function lettersHeld(error) {
    if (isPasted && AMBIGUOUS.includes(error)) return 0;
    const words = masked(error);
    const mayDiffer = words.length < 7 ? 0 : words.length < 9 ? 1 : 2;
    for (let start = -mayDiffer; start < pasted.length; start++) {
      if (words.filter((word, n) => pasted[start + n] !== word).length <= mayDiffer) return error.length;
    }
    const isHalfOfIt = phraseOf(error).includes(phrase) && message.length >= error.length / 2;
    return isHalfOfIt ? message.length - 1 : 0;
  }

  /** The part of the query that a symptom or a known line of the log accounts for. */
  function explanation({errors, prints, routine, text, cause}) {
    if (errors) {
      const letters = errors.map(lettersHeld);
      return {text, cause: `Likely cause: ${cause}`, score: Math.max(0, ...letters) + sum(letters) / 1000};
    }
    const found = best([...query.matchAll(new RegExp(prints, "gi"))], ([match]) => match.length)?.[0] ?? "";
    return {cause, score: routine ? found.length / 1000 : found.length};
  }

  const explained = sections.flatMap(section => {
    const found = best(section.symptoms.map(explanation), ({score}) => score);
    return found ? [{section, passage: found, score: found.score}] : [];
  });

  // Words

  // Part of a word counts only for a typed term that is nowhere a whole one.
  const vocabulary = new Set(sections.flatMap(({counts}) => [...counts.keys()]));
  const forms = terms.map(term => vocabulary.has(term) || term.length < 3 || isPasted
    ? [term] : [...vocabulary].filter(word => word.includes(term)));
  const allForms = new Set(forms.flat());
  const isMatch = word => allForms.has(stem(word));
  const countIn = ({counts}, words) => sum(words.map(word => counts.get(word) ?? 0));
  const rarity = forms.map(words =>
    Math.log(1 + sections.length / (1 + sections.filter(section => countIn(section, words)).length)));

  /** From 0 to 1: how much of the query a text has, counting rare words for more. */
  function share(text) {
    const stems = new Set(stemsOf(text));
    return sum(forms.map((words, n) => words.some(word => stems.has(word)) ? rarity[n] : 0)) / sum(rarity);
  }
  const relevance = ({text}) => share(text) + (phraseOf(text).includes(phrase) ? 0.5 : 0);

  function scored(section) {
    const counts = forms.map(words => countIn(section, words));
    if (!sum(counts) && !(section.isFirst && share(section.about) === 1)) return [];
    const passage = best(section.passages, relevance) ?? section.passages[0] ?? {text: ""};
    const about = stemsOf(`${section.title} ${section.about}`);
    const isWhole = forms.every((words, n) => counts[n] || words.some(word => about.includes(word)));
    const score = sum(counts.map((count, n) => rarity[n] * count / (count + 2))) / sum(rarity)
      + relevance(passage) * (passage.cause ? 1.3 : 1)
      + share(section.heading) * (section.isFirst ? 1 : 0.7) + share(`${section.title} ${section.about}`) * 0.8
      + (phraseOf(section.heading) === phrase ? 2 : 0);
    const cause = passage.cause && `Likely cause: ${passage.cause}`;
    return [{section, passage: {...passage, cause}, score, isWhole}];
  }

  const byScore = (a, b) => b.score - a.score;
  const oncePerPage = results =>
    results.filter(({section}, n) => results.findIndex(other => other.section.page === section.page) === n);
  const matching = sections.flatMap(scored).sort(byScore);
  const whole = matching.filter(({isWhole}) => isWhole);
  const near = explained.length || whole.length ? [] : oncePerPage(matching).slice(0, MOST_NEAR_MISSES);
  const results = oncePerPage([...explained.sort(byScore), ...whole, ...near]);

  // The list

  function shortened(text) {
    if (text.length <= LONGEST_EXCERPT) return text;
    const match = Math.max(0, text.indexOf(wordsOf(text).find(isMatch)));
    const start = text.lastIndexOf(" ", match - BEFORE_A_MATCH) + 1;
    const end = text.indexOf(" ", start + LONGEST_EXCERPT);
    return (start ? "… " : "") + (end < 0 ? text.slice(start) : `${text.slice(start, end)} …`);
  }

  const marked = text => text.split(WORD).map((part, n) => n % 2 && isMatch(part) ? element("mark", {}, part) : part);

  function item({section: {page, id, title, heading, isFirst}, passage: {text, cause}}) {
    const link = isFirst
      ? element("a", {href: `${page}.html`}, title)
      : element("a", {href: `${page}.html#${id}`}, `${title} → ${heading}`);
    const excerpt = element("p", {className: "context"}, ...marked(shortened(text ?? "")));
    if (cause) excerpt.append(text ? element("br") : "", cause);
    return element("li", {}, link, excerpt);
  }

  function summary() {
    const index = element("a", {href: "book/symptoms.html"}, "symptom index");
    if (!results.length) return ["No page has these words. Try fewer, or the ", index, "."];
    if (near.length) {
      const lack = isPasted ? "No lesson quotes this error." : "No section has all of these words.";
      return [`${lack} These come closest, and the `, index, " may help."];
    }
    return [results.length > 1 ? `${results.length} pages match.` : "One page matches."];
  }

  for (const box of document.querySelectorAll("input[name=q]")) box.value = query.replace(/\s*\n\s*/g, " ");
  document.getElementById("search-results").append(
    element("p", {className: "search-summary", role: "status"}, ...summary()),
    element("ul", {className: "search"}, ...results.map(item)),
  );
})();
