// Draws a widget from the state in its record, without Jupyter. It waits until the record is displayed.
(() => {
  const bytesOf = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

  function savedModel(state) {
    const listeners = new EventTarget();
    return {
      isRecord: true,
      get: (trait) => state[trait],
      set: (trait, value) => {
        state[trait] = value;
        listeners.dispatchEvent(new Event(`change:${trait}`));
      },
      on: (event, listener) => listeners.addEventListener(event, listener),
      off: (event, listener) => listeners.removeEventListener(event, listener),
    };
  }

  // Without Python, the parts of a Workbench tell each other which layer is chosen.
  function linkChoices(models) {
    for (const model of models) {
      model.on("change:selected", () => {
        const layer = model.get("selected");
        for (const other of models) if (other.get("selected") !== layer) other.set("selected", layer);
      });
    }
  }

  async function draw(record) {
    const unpacked = new Blob([bytesOf(record.dataset.states)])
      .stream()
      .pipeThrough(new DecompressionStream("deflate"));
    const revive = (key, value) => (value?.$bytes === undefined ? value : new DataView(bytesOf(value.$bytes).buffer));
    const page = document.createElement("div");
    const models = JSON.parse(await new Response(unpacked).text(), revive).map(savedModel);
    for (const model of models) {
      const module = await import(`data:text/javascript,${encodeURIComponent(model.get("_esm"))}`);
      module.default.render({ model, el: page });
    }
    linkChoices(models.filter((model) => model.get("selected") !== undefined));
    record.replaceChildren(page);
  }

  for (const record of document.querySelectorAll(".armnb-record[data-states]")) {
    if (record.observer) continue;
    record.observer = new ResizeObserver(() => {
      clearTimeout(record.timer);
      // A live widget takes a moment to load, and then hides its record.
      record.timer = setTimeout(() => record.clientWidth && (record.observer.disconnect(), draw(record)), 400);
    });
    record.observer.observe(record);
  }
})();
