// On a resize, the theme makes each box that scrolls a tab stop. Revealing a box needs the same.
for (const kind of ["change", "toggle"]) {
  document.addEventListener(kind, () => window.dispatchEvent(new Event("resize")), true);
}
