// What the site remembers: answers, the reader's route, and how far they are in each lesson.
//
// Each fact has a key of its own in localStorage, so two tabs never overwrite each other's work.
// A key is "retrylab SITE FORMAT NAME", and its value is JSON. SITE is the site's path, since
// editions can share an origin. The keys of any other format are neither read nor changed.
window.progress = (() => {
  const FORMAT = 1;
  const root = new URL("..", document.currentScript.src);
  const SITE = `retrylab ${root.pathname} `;
  const PREFIX = `${SITE}${FORMAT} `;
  const lessonOf = slug => course.lessons.find(each => each.slug === slug);
  const lesson = course.lessons.find(each => each.page === DOCUMENTATION_OPTIONS.pagename);

  let storage, isKept = true;
  const unsaved = new Map(); // what the storage would not take, kept for as long as this page is
  try {
    storage = localStorage;
    storage.setItem("retrylab-probe", " ".repeat(200));
    storage.removeItem("retrylab-probe");
  } catch {
    isKept = false;
    // The theme and the search use the storage too, and stop at their first error.
    const standIn = {getItem, setItem, removeItem: key => unsaved.set(key, null)};
    Object.defineProperty(window, "localStorage", {value: standIn});
    document.documentElement.dataset.mode ??= "auto";
  }

  function getItem(key) {
    return unsaved.has(key) ? unsaved.get(key) : storage?.getItem(key) ?? null;
  }

  function setItem(key, text) {
    try {
      storage.setItem(key, text);
      unsaved.delete(key);
    } catch {
      unsaved.set(key, text);
      isKept = false;
    }
  }

  const keys = prefix => [...Object.keys(storage ?? {}), ...unsaved.keys()].filter(key => key.startsWith(prefix));
  const announce = () => document.dispatchEvent(new Event("progresschange"));

  function read(name) {
    try {
      return JSON.parse(getItem(PREFIX + name));
    } catch {
      return null;
    }
  }

  function write(facts) {
    for (const [name, value] of Object.entries(facts)) setItem(PREFIX + name, JSON.stringify(value ?? null));
    known = keys(PREFIX);
    announce();
  }

  // Routes

  /** Each route as {slug, title, lessons, minutes}, where `lessons` holds slugs. */
  function routes() {
    const stored = read("quiz-lessons");
    const lessons = Array.isArray(stored) ? [...new Set(stored)].filter(lessonOf) : [];
    const quiz = lessons.length ? [{slug: "quiz", title: "Your quiz's lessons", lessons}] : [];
    return [...quiz, ...course.routes].map(each => ({...each, minutes: minutesOf(each.lessons)}));
  }

  const minutesOf = slugs => slugs.reduce((sum, slug) => sum + lessonOf(slug).minutes, 0);
  const route = () => routes().find(each => each.slug === read("route")) ?? null;
  const setRoute = (slug, lessons) => write({route: slug, ...(lessons && {"quiz-lessons": lessons})});

  // A route can also be named in the address, which is how it gets from page to page with no storage.
  function takeRouteFromAddress() {
    const url = new URL(location);
    const [slug, ...lessons] = url.searchParams.get("route")?.split(" ") ?? [];
    if (slug === "quiz" && lessons.some(lessonOf)) setRoute(slug, lessons);
    else if (routes().some(each => each.slug === slug)) setRoute(slug);
    if (!slug || !isKept) return;
    url.searchParams.delete("route"); // or Back to this page would undo a later choice
    history.replaceState(null, "", url);
  }

  function follow({target, button}) {
    if (button === 2) return;
    const chosen = target.closest?.("[data-route]");
    if (chosen) setRoute(chosen.dataset.route);
    const link = target.closest?.("a[href]"), taken = route();
    if (isKept || !taken || !link?.href.startsWith?.(root) || link.pathname === location.pathname) return;
    const url = new URL(link.href);
    url.searchParams.set("route", [taken.slug, ...(taken.slug === "quiz" ? taken.lessons : [])].join(" "));
    link.href = url;
  }

  // Lessons

  const here = name => `lesson ${lesson.slug} ${name}`;
  const record = facts => write({...facts, "last-lesson": lesson.slug});

  /** "finished", "started" or "". */
  function state(slug) {
    if (read(`lesson ${slug} finished`) === true) return "finished";
    return keys(`${PREFIX}lesson ${slug} `).length ? "started" : "";
  }

  /** The slug of the lesson to go on with. Null for a new reader, and at the end of the route. */
  function resume() {
    const {lessons} = route() ?? course.routes.at(-1);
    if (!route() && !lessons.some(state)) return null;
    const left = lessons.filter(slug => state(slug) !== "finished");
    const last = read("last-lesson");
    return left.find(slug => lessons.indexOf(slug) >= lessons.indexOf(last)) ?? left[0] ?? null;
  }

  // Questions and reviews

  const words = part => part?.textContent.trim().replace(/\s+/g, " ");

  /** The name of a question's form, which stays the same when the lesson changes around it. */
  function nameOf(form) {
    const forms = [...document.querySelectorAll("article .rl-question")], at = forms.indexOf(form);
    return forms.length === lesson.questions.length ? lesson.questions[at] : `question-${at}`;
  }

  /** The name and value that stand for this radio button, if it is one that is remembered. */
  function factOf(input) {
    if (!lesson || input.type !== "radio") return;
    const review = input.closest(".rl-review"), form = input.closest(".rl-question");
    if (review) return [here(`review ${review.dataset.exercise} ${input.name}`), input.value];
    // A choice's value is only its position, so its words are stored, with those of the question.
    const said = [form?.querySelector("legend"), input.closest("label")].map(words).join("\n");
    if (form) return [here(`answer ${nameOf(form)}`), said];
  }

  function restore() {
    for (const input of document.querySelectorAll(":is(.rl-question, .rl-review) input")) {
      const [name, value] = factOf(input) ?? [];
      if (!name) continue;
      input.autocomplete = "off"; // the browser would restore it too, by its position
      if (input.checked || read(name) !== value) continue;
      input.checked = true;
      input.dispatchEvent(new Event("change", {bubbles: true}));
    }
    announce();
  }

  function save({target}) {
    const [name, value] = factOf(target) ?? [];
    if (name && target.checked && read(name) !== value) record({[name]: value});
  }

  // Only `clear` removes a key. A page that shows what has been cleared starts again.
  let known = keys(PREFIX);

  function catchUp() {
    if (known.some(key => getItem(key) === null)) return location.reload();
    known = keys(PREFIX);
    restore();
  }

  /** Forget all that this site has stored, in any format. */
  function clear() {
    for (const key of keys(SITE)) storage?.removeItem(key);
    const url = new URL(location);
    url.searchParams.delete("route");
    history.replaceState(null, "", url);
    location.reload();
  }

  takeRouteFromAddress();
  for (const kind of ["click", "auxclick"]) document.addEventListener(kind, follow);
  document.addEventListener("change", save, true);
  // On the window, so that it comes after the listeners that other scripts put on the document.
  addEventListener("DOMContentLoaded", restore);
  addEventListener("storage", ({key}) => (key === null || key.startsWith(PREFIX)) && catchUp());
  addEventListener("pageshow", ({persisted}) => persisted && catchUp());

  return {
    answer: name => read(`answer ${name}`),
    setAnswer: (name, value) => write({[`answer ${name}`]: value}),
    routes, route, setRoute, minutesOf,
    lesson, lessonOf, state, resume, nameOf,
    address: page => new URL(`${page}.html`, root).href,
    hasPassed: pause => read(here(`passed ${pause}`)) === true,
    pass: pauses => record(Object.fromEntries(pauses.map(pause => [here(`passed ${pause}`), true]))),
    finish: () => record({[here("finished")]: true}),
    isKept: () => isKept,
    isEmpty: () => !keys(SITE).length,
    clear,
  };
})();
