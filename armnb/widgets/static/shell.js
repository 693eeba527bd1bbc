// The frame of every widget: its notices, its progress, and its link to Python.

const DISCONNECTED = "Not connected to Python. This is what the widget last showed; run its cell again to use it.";

function progressBar(watch, send, isConnected) {
  const element = html("div", { class: "bar work" });
  let [work, began] = [{}, 0];
  const draw = () => {
    element.hidden = !work.text || !isConnected();
    const seconds = Math.floor((performance.now() - began) / 1000);
    update(
      element,
      !element.hidden && [
        button("Stop", () => send("stop")),
        html("progress", { "aria-label": "Progress", max: work.total || null, value: work.total ? work.done : null }),
        html("span", {}, `${work.text}…`, seconds > 0 && ` ${seconds} s`),
      ],
    );
  };
  watch("_work", (now) => {
    if (!work.text) began = performance.now();
    work = now;
    draw();
  });
  return { element, draw };
}

// Returns a widget's module, given `build(tools)`, which returns its elements. All listeners end with the view.
function widget(name, build) {
  const render = ({ model, el }) => {
    const endings = [];
    let isConnected = () => !model.isRecord;
    const listen = (event, listener) => {
      model.on(event, listener);
      endings.push(() => model.off(event, listener));
    };
    const watch = (traits, show) => {
      const call = () => show(...[traits].flat().map((trait) => model.get(trait)));
      for (const trait of [traits].flat()) listen(`change:${trait}`, call);
      call();
    };
    // Like `watch`, but for controls. If Python refuses a change, the controls go back to the current values.
    const mirror = (traits, show) => {
      const call = () => show(...[traits].flat().map((trait) => model.get(trait)));
      listen("change:error", () => model.get("error") && call());
      listen("change:_work", () => model.get("_work").text || call());
      root.addEventListener("refused", call);
      watch(traits, show);
    };
    const observe = (observer, ...target) => {
      observer.observe(...target);
      endings.push(() => observer.disconnect());
    };
    const send = (action, fields = {}, buffers = []) => {
      if (isConnected()) return model.send({ action, ...fields }, undefined, buffers);
      offline.animate({ opacity: [0.2, 1] }, 500);
      root.dispatchEvent(new Event("refused"));
    };
    const choose = (trait, value) => {
      model.set(trait, value);
      if (isConnected()) model.save_changes();
    };

    // Saves the user's panning and zooming, for use after a reload and in the record.
    let unsavedView = {};
    const saveView = debounced(QUIET_MS, () => choose("_view", { ...model.get("_view"), ...unsavedView }));
    const remember = (view) => {
      unsavedView = { ...unsavedView, ...view };
      saveView();
    };

    const root = html("div", { class: `armnb-view armnb-${name} mathjax_ignore` });
    const alert = html("div", { class: "alert", role: "alert", hidden: true });
    const offline = html("div", { class: "offline", role: "note", hidden: isConnected() }, DISCONNECTED);
    const progress = progressBar(watch, send, () => isConnected());
    const check = () => {
      offline.hidden = isConnected();
      root.classList.toggle("disconnected", !isConnected());
      progress.draw();
    };
    connectionOf(model).then((connection) => ((isConnected = connection), check()));
    const timer = setInterval(check, CHECK_MS);
    endings.push(() => clearInterval(timer));

    // The attribute keeps JupyterLab's shortcuts, such as "d d" for deleting the cell, away from these keys.
    const guardKeys = (event) => root.toggleAttribute("data-lm-suppress-shortcuts", !isSaveKey(event));
    root.toggleAttribute("data-lm-suppress-shortcuts", true);
    root.addEventListener("keydown", guardKeys, { capture: true });

    el.append(root);
    watch("error", (text) => Object.assign(alert, { textContent: text, hidden: !text }));
    const tools = {
      model,
      root,
      alert,
      listen,
      watch,
      mirror,
      observe,
      send,
      choose,
      remember,
      progress: progress.element,
    };
    refill(root, html("style", {}, STYLE), offline, build({ ...tools, isConnected: () => isConnected() }));
    return () => endings.forEach((end) => end());
  };
  return { initialize: ({ model }) => keepRecord(model), render };
}
