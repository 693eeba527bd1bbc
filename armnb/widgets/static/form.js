// The chosen layer's form, and the palette of layers.

function layerForm(form, { edit, fold, pickArray }) {
  const layer = form.name;
  // Not on "change", which a text that was carried over into a new form would never fire.
  const typed = (key, text, commit, placeholder) => {
    const finish = ({ target }) => target.value !== target.defaultValue && commit((target.defaultValue = target.value));
    const events = { onblur: finish, onkeydown: (event) => event.key === "Enter" && finish(event) };
    return html("input", {
      "aria-label": key,
      value: text ?? "",
      placeholder,
      title: placeholder,
      spellcheck: "false",
      ...events,
    });
  };

  const field = ({ name, text, choices, hint }) => {
    const commit = (value) => edit("set", { layer, field: name, text: value });
    const options = choices.includes(text) ? choices : [text, ...choices];
    return labelled(name, choices.length ? dropdown(name, options, text, commit) : typed(name, text, commit, hint));
  };

  const operand = ({ role, kind, link, shape, values, about }, place) => {
    const choices = new Map([["(nothing)", () => edit("connect", { source: null, layer, place })]]);
    choices.set("random constant", () => edit("seed", { layer, place, text: "" }));
    if (kind === "given") choices.set("given constant", () => {});
    choices.set("typed values", () => Object.assign(entry, { hidden: false }).querySelector("input").focus());
    choices.set("an .npy file…", () => pickArray({ layer, place }));
    for (const variable of form.arrays)
      choices.set(`array ${variable}`, () => edit("array", { layer, place, variable }));
    const nameOf = ([name, output]) => `← ${name}${output ? ` [${output}]` : ""}`;
    for (const source of form.sources) choices.set(nameOf(source), () => edit("connect", { source, layer, place }));
    const current = { none: "(nothing)", random: "random constant", given: "given constant" }[kind] ?? nameOf(link);
    const detail = (key, text, action) =>
      labelled(
        "",
        typed(`${role} ${key}`, text, (value) => edit(action, { layer, place, text: value }), key),
      );
    const entry = Object.assign(detail("values", values, "values"), { hidden: !values });
    return [
      labelled(
        role,
        dropdown(role, [...choices.keys()], current, (choice) => choices.get(choice)()),
      ),
      kind === "random" && detail("shape", shape, "seed"),
      entry,
      about && html("p", { class: "under" }, about),
    ];
  };

  return [
    html("h3", {}, form.title),
    form.problem && html("p", { class: "problem" }, form.problem),
    labelled(
      "name",
      typed("name", layer, (text) => edit("rename", { layer, text })),
    ),
    form.fields.map(field),
    form.operands.length > 0 && html("h4", {}, "Operands"),
    form.operands.map(operand),
    form.outputs.length > 0 && html("h4", {}, "Result"),
    form.outputs.map((text) => html("p", {}, text)),
    html(
      "div",
      { class: "bar" },
      button("Delete", () => edit("remove", { layer })),
      form.groups.map(([key, title]) => button(`Fold ${shorten(title, 24)}`, () => fold(key))),
    ),
    html("p", { class: "about" }, form.about.replace(/(?<!\n)\n(?![\n-])/g, " ")),
  ];
}

function layerPalette(entries, add) {
  const list = html("div", { class: "entries" });
  const show = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const isExact = ([kind, variant]) => (variant || kind).toLowerCase() === words.join("");
    const found = entries.filter(([kind, variant]) =>
      words.every((word) => `${kind} ${variant}`.toLowerCase().includes(word)),
    );
    refill(
      list,
      [...found.filter(isExact), ...found.filter((entry) => !isExact(entry))].map(([kind, variant, title]) =>
        button([variant || kind, variant && html("small", {}, ` ${kind}`)], () => add(kind, variant), {
          title,
          tabindex: -1,
        }),
      ),
      !found.length && html("p", {}, "No such layer"),
    );
  };
  const search = html("input", {
    type: "search",
    placeholder: "Add a layer…",
    "aria-label": "Add a layer",
    oninput: show,
  });
  const onkeydown = (event) => {
    const stops = [search, ...list.querySelectorAll("button")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) stops[stops.indexOf(event.target) + step]?.focus();
    else if (event.key === "Enter" && event.target === search) (stops[1]?.click(), search.select());
    else return;
    event.preventDefault();
  };
  show();
  return html("div", { class: "palette", onkeydown }, search, list);
}
