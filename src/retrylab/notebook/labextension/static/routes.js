// "Take this route", on the contents page, runs `retrylab route` in a kernel that lasts only that long.

import {reloadContents} from "./contents.js";

/** Run the command in this file's folder, and return what it said on standard error. */
async function takeRoute({sessions, kernelspecs}, file, slug) {
  const kernel = {name: kernelspecs.specs.default};
  const session = await sessions.startNew({path: `${file}-${Date.now()}`, name: "route", type: "console", kernel});
  try {
    const code = `from retrylab.cli import main; main(["route", "${slug}"])`;
    const run = session.kernel.requestExecute({code, store_history: false});
    let said = "";
    run.onIOPub = ({content}) => { said += content.name === "stderr" ? content.text : content.evalue ?? ""; };
    await run.done;
    return said;
  } finally {
    await session.shutdown();
  }
}

export function chooseRoutes(app) {
  const status = Object.assign(document.createElement("em"), {role: "status"});
  let isBusy = false;

  document.addEventListener("click", async event => {
    const link = event.target.closest?.(".jp-MarkdownViewer a");
    const [, slug] = link?.hash.match(/^#route-([a-z0-9-]+)$/) ?? [];
    const path = slug && [...app.shell.widgets("main")].find(({node}) => node.contains(link))?.context.path;
    if (path?.split("/").pop() !== "00-contents.md") return;
    event.preventDefault();
    event.stopPropagation();
    if (isBusy) return;
    isBusy = true;
    link.after(status);
    status.textContent = " Saving…";
    const said = await takeRoute(app.serviceManager, path, slug).catch(error => `Not saved: ${error.message}`);
    status.textContent = ` ${said.replaceAll("`", "")}`;
    isBusy = false;
    await reloadContents(app);
  }, true);
}
