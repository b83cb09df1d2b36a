const room = document.querySelector("main");
const switches = document.querySelector("form");
const lost = document.getElementById("lost");
const refused = document.getElementById("refused");
let lastHeard = new Date();
let wasLetIn = false;
let newest = 0;
let timer;

// Touches only what differs, so that the scroll position and a selection survive.
function patch(shown, wanted) {
  const old = [...shown.childNodes];
  const fresh = [...wanted.childNodes];
  fresh.forEach((node, index) => {
    const twin = old[index];
    if (!twin) shown.append(node);
    else if (twin.cloneNode().isEqualNode(node.cloneNode())) patch(twin, node);
    else twin.replaceWith(node);
  });
  old.slice(fresh.length).forEach((node) => node.remove());
}

const query = () => `?${new URLSearchParams(new FormData(switches))}`;

async function ask() {
  try {
    const response = await fetch(`room${query()}`, {
      headers: { "X-XSRFToken": document.body.dataset.xsrf },
      redirect: "error",
      signal: AbortSignal.timeout(5000),
    });
    return { status: response.status, html: await response.text() };
  } catch {
    return {};
  }
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++newest;
  const { status, html } = await ask();
  if (mine !== newest) return; // a switch has been pressed since
  // A restarted hub has forgotten this page's cookie, and gives a new one without a password.
  if (status === 401 && wasLetIn) return location.reload();
  const isRefused = status === 401 || status === 403;
  if (status === 200) {
    wasLetIn = true;
    patch(room, new DOMParser().parseFromString(`<body>${html}`, "text/html").body);
    lastHeard = new Date();
  } else if (isRefused) {
    room.replaceChildren();
  }
  // Only once, or a screen reader would repeat the alert.
  if (lost.hidden) lost.querySelector("time").textContent = lastHeard.toLocaleTimeString();
  lost.hidden = status === 200 || isRefused;
  refused.hidden = !isRefused;
  timer = setTimeout(refresh, 2000);
}

switches.addEventListener("change", () => {
  history.replaceState(null, "", query());
  refresh();
});
refresh();
