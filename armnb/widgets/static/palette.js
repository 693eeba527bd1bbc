// The palette of layers. Its search also knows each layer's names in other frameworks.

function layerPalette(entries, add) {
  const list = html("div", { class: "entries" });
  const show = () => {
    const [whole, words] = [searchable(search.value), search.value.split(/\s+/).map(searchable)];
    // A tie goes to the earlier entry, so "linear" finds FullyConnected before the activation of that name.
    const rank = ([, , , names]) => {
      const hasEveryWord = words.every((word) => names.some((name) => name.includes(word)));
      const begins = names.some((name) => name.startsWith(whole));
      return [names.includes(whole), begins, hasEveryWord].indexOf(true);
    };
    const found = entries.filter((entry) => rank(entry) >= 0).sort((a, b) => rank(a) - rank(b));
    const entry = ([kind, variant, title]) =>
      button([variant || kind, variant && html("small", {}, ` ${kind}`)], () => add(kind, variant), {
        title: `${kind} ${variant}\n${title}`,
        tabindex: -1,
      });
    refill(list, found.map(entry), !found.length && html("p", {}, "No such layer"));
  };
  const properties = { type: "search", placeholder: "Add a layer…", "aria-label": "Add a layer" };
  const search = html("input", { ...properties, oninput: show });
  const onkeydown = (event) => {
    const stops = [search, ...list.querySelectorAll("button")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) stops[stops.indexOf(event.target) + step]?.focus();
    else if (event.key === "Enter" && event.target === search) (stops[1]?.click(), search.select());
    else return;
    event.preventDefault();
  };
  show();
  return { element: html("div", { class: "palette", onkeydown }, search, list), search };
}
