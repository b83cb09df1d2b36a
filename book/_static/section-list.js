// Closes a lesson's list of sections as a menu closes, and marks the section that is on screen.
document.addEventListener("DOMContentLoaded", () => {
  const list = document.querySelector(".section-list");
  if (!list) return;
  const summary = list.querySelector("summary");
  const links = [...list.querySelectorAll("a")];

  list.addEventListener("toggle", () => {
    const current = links.findLast(link => {
      const heading = document.getElementById(link.hash.slice(1));
      return !heading.closest("[hidden]") && heading.getBoundingClientRect().top < innerHeight / 3;
    });
    for (const link of links) link.ariaCurrent = link === current ? "location" : null;
  });
  document.addEventListener("click", ({target}) => {
    if (!summary.contains(target)) list.open = false;
  });
  document.addEventListener("focusin", ({target}) => {
    if (!list.contains(target)) list.open = false;
  });
  list.addEventListener("keydown", ({key}) => {
    if (key !== "Escape") return;
    list.open = false;
    summary.focus();
  });
});
