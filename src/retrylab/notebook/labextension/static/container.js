// JupyterLab loads an extension as a module federation container, which a bundler would write.
// Ours shares no module with JupyterLab, so it needs no build.
(base => {
  const get = async () => {
    const plugin = await import(new URL("plugin.js", base));
    return () => ({__esModule: true, default: plugin.default});
  };
  (window._JUPYTERLAB ??= {}).retrylab = {init() {}, get};
})(document.currentScript.src);
