// Shows the reader's route and progress: in the sidebar, above a lesson, and in "Previous" and "Next".
document.addEventListener("DOMContentLoaded", () => {
  const {lesson, lessonOf, state, address} = progress;
  const MARKS = {finished: "✓", started: "◐"};

  function element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  const button = (text, onclick) => element("button", {type: "button", onclick}, text);
  const pageLink = (page, text) => element("a", {href: address(page)}, text);
  const titleOf = slug => [lessonOf(slug).number, lessonOf(slug).title].filter(Boolean).join(". ");
  const lessonLink = slug => pageLink(lessonOf(slug).page, titleOf(slug));
  const unfinished = route => route.lessons.filter(slug => state(slug) !== "finished");
  const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
  const duration = minutes => [[Math.floor(minutes / 60), "h"], [minutes % 60, "min"]]
    .filter(([count]) => count).flat().join(" ");

  /** Replace the children only if they differ, or a link could be taken from under a click. */
  function fill(parent, ...children) {
    const fresh = element("div", {}, ...children);
    if (fresh.innerHTML !== parent.innerHTML) parent.replaceChildren(...fresh.childNodes);
  }

  function mark(slug) {
    const shown = MARKS[state(slug)];
    const told = shown ? {role: "img", ariaLabel: state(slug), title: state(slug)} : {};
    return element("span", {className: `progress-mark ${state(slug)}`, ...told}, shown ?? "");
  }

  // The sidebar

  const choice = element("select", {id: "route-choice", onchange: () => progress.setRoute(choice.value)});
  const count = element("p");
  const meter = element("progress", {ariaHidden: "true"});
  const steps = element("ol");
  const warning = element("p", {}, "This browser is not saving your progress, because its storage is off or full.");
  // "Keep it" takes the place and the focus of the button that asks, so a second press does no harm.
  const ask = button("Clear progress…", () => confirming(true));
  const keep = button("Keep it", () => confirming(false));
  const sure = element("div", {hidden: true, role: "group", ariaLabel: "Clear your answers, reviews and route?"},
    keep,
    element("p", {}, "Your answers, reviews and route are kept only in this browser. Clear them all?"),
    button("Clear everything", progress.clear),
  );
  const clearing = element("div", {className: "route-clear"}, ask, sure);

  function confirming(isAsked) {
    [ask.hidden, sure.hidden] = [isAsked, !isAsked];
    (isAsked ? keep : ask).focus();
  }

  const label = element("label", {htmlFor: choice.id}, "Your route");
  const panel = element("section", {className: "route-panel", ariaLabel: "Your route and progress"},
    label, choice, count, meter, steps, warning, clearing);
  const contents = document.querySelector(".bd-docs-nav");
  contents.before(panel);
  const marks = course.lessons.flatMap(({slug, page}) => [...contents.querySelectorAll("a")]
    .filter(link => link.href.split(/[?#]/)[0] === address(page))
    .map(link => [slug, link.appendChild(element("span", {className: "progress-slot"}))]));

  function showSidebar(route) {
    const routes = progress.routes(), isWhole = route.slug === routes.at(-1).slug;
    label.hidden = choice.hidden = routes.length === 1;
    fill(choice, ...routes.map(({slug, title}) => element("option", {value: slug}, title)));
    choice.value = route.slug;
    const left = unfinished(route), total = route.lessons.length;
    const time = duration(progress.minutesOf(left));
    count.textContent = left.length === total
      ? `${counted(total, "lesson")} · ${time}`
      : `${total - left.length} of ${total} finished${time && ` · ${time} left`}`;
    Object.assign(meter, {max: total, value: total - left.length, hidden: left.length === total});
    steps.hidden = isWhole;
    fill(steps, ...(isWhole ? [] : route.lessons).map(slug => {
      const link = Object.assign(lessonLink(slug), slug === lesson?.slug && {ariaCurrent: "step"});
      link.append(mark(slug));
      return element("li", {}, link);
    }));
    for (const [slug, slot] of marks) fill(slot, mark(slug));
    warning.hidden = progress.isKept();
    clearing.hidden = progress.isEmpty();
  }

  // A lesson

  const place = element("p", {className: "route-place"});
  const note = element("div", {className: "route-note"});
  const links = document.querySelector(".prev-next-area");
  const themeLinks = [...links?.children ?? []];
  if (lesson) {
    document.querySelector(".header-article-items__start").append(place);
    links.before(note);
  }

  /** A link like the theme's own "previous" and "next". */
  function step(side, subtitle, title, href) {
    const arrow = element("i", {className: `fa-solid fa-angle-${side}`});
    const info = element("div", {className: "prev-next-info"},
      element("p", {className: "prev-next-subtitle"}, subtitle),
      element("p", {className: "prev-next-title"}, title));
    const [className, ...parts] = side === "left" ? ["left-prev", arrow, info] : ["right-next", info, arrow];
    return element("a", {className: `${className} route-step`, href}, ...parts);
  }

  const stepTo = (side, subtitle, slug) => step(side, subtitle, titleOf(slug), address(lessonOf(slug).page));

  function ending(route) {
    const item = (...parts) => element("li", {}, ...parts);
    const skipped = unfinished(route).filter(slug => slug !== lesson.slug);
    const others = progress.routes().flatMap(other => {
      const more = unfinished(other).filter(slug => !route.lessons.includes(slug));
      if (!more.length) return [];
      const link = pageLink(lessonOf(more[0]).page, other.title);
      link.dataset.route = other.slug;
      return item("Go on to ", link, `: ${counted(more.length, "more lesson")}, ${duration(progress.minutesOf(more))}.`);
    });
    return element("div", {className: "route-end"},
      element("h2", {}, "That is the end of your route"),
      element("ul", {},
        ...(skipped.length ? [item(`You have ${counted(skipped.length, "lesson")} still to finish. Go back to `, lessonLink(skipped[0]), ".")] : []),
        item("Look for these faults in your own tasks, with ", pageLink("book/audit", "the audit"),
          " and ", pageLink("book/review-checklist", "the review checklist"), "."),
        ...others,
      ));
  }

  function showLesson(route) {
    const at = route?.lessons.indexOf(lesson.slug), where = index => `${index + 1} of ${route.lessons.length}`;
    let above = [], below = [], ways = themeLinks.map(link => link.cloneNode(true));
    if (at >= 0) {
      const [before, after] = [route.lessons[at - 1], route.lessons[at + 1]];
      above = [element("span", {}, route.title), element("b", {}, where(at))];
      ways = [before ? stepTo("left", `Previous: ${where(at - 1)}`, before) : step("left", "Previous", "The routes", `${address("book/welcome")}#routes`)];
      if (after) ways.push(stepTo("right", `Next: ${where(at + 1)}`, after));
      else below = [ending(route)];
    } else if (route) {
      const back = progress.resume(), after = course.lessons[course.lessons.indexOf(lesson) + 1];
      above = [element("span", {}, "Not on your route")];
      if (back) {
        above.push(pageLink(lessonOf(back).page, "Back to route"));
        ways = [stepTo("right", `Back to your route: ${where(route.lessons.indexOf(back))}`, back)];
        const onward = after ? [" In the whole course, the next one is ", lessonLink(after.slug), "."] : [];
        below = [element("p", {}, `This lesson is not on your route, “${route.title}”.`, ...onward)];
      }
    }
    fill(place, ...above);
    fill(note, ...below);
    fill(links, ...ways);
  }

  function show() {
    const route = progress.route();
    showSidebar(route ?? progress.routes().at(-1));
    if (lesson) showLesson(route);
  }

  document.addEventListener("progresschange", show);
  show();
});
