import {isLesson, matches, onRun} from "./cells.js";
import {reloadContents} from "./contents.js";
import {replaceDeadWidgets} from "./reopening.js";
import {chooseRoutes} from "./routes.js";
import {showResults} from "./scrolling.js";
import {hideSpoilers} from "./spoilers.js";

export default {
  id: "retrylab:lessons",
  autoStart: true,
  activate(app) {
    const href = new URL("style.css", import.meta.url);
    document.head.append(Object.assign(document.createElement("link"), {rel: "stylesheet", href}));
    const seen = new WeakSet();
    const watch = async () => {
      const panel = app.shell.currentWidget;
      if (!panel?.content?.activeCellChanged || seen.has(panel)) return;
      seen.add(panel);
      await panel.context.ready;
      if (!isLesson(panel.content)) return;
      panel.content.addClass("rl-lesson");
      hideSpoilers(panel.content);
      showResults(panel.content);
      replaceDeadWidgets(panel.content);
      onRun(panel.content, cell => matches(cell, /^\s*%%exercise/) && reloadContents(app));
    };
    app.shell.currentChanged?.connect(watch);
    app.shell.currentChanged?.connect(() => reloadContents(app));
    chooseRoutes(app);
    app.restored.then(watch);
  },
};
