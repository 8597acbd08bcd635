// The explorer. Users' text reaches the page only through textContent and Option.
const [PAGE, GROUPS] = [10, 12];
const get = (id) => document.getElementById(id);
const data = JSON.parse(get("data").textContent);
const forms = [get("grouping"), get("filters")];
const fields = Object.fromEntries(
  forms.flatMap((form) => [...form.elements].filter(({ name }) => name).map((one) => [one.name, one])),
);
const DEFAULTS = {
  condition: (fields.condition.querySelector("[selected]") ?? fields.condition.options[0]).value,
  by: "gold label",
  fate: "rescued",
  group: "",
  search: "",
  sort: "",
};
let state, shown, listed;

function element(parent, tag, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

// The chosen condition, and the ways to group its decisions.
function view() {
  const own = data.conditions.find(({ name }) => name === state.condition);
  const zero = data.conditions[own.reference];
  const dataset = data.datasets[own.dataset];
  const width = dataset.several ? dataset.labels.length : 1;
  const itemOf = (decision) => Math.floor(decision / width);
  const [applies, errors] = [new Set(dataset.applies), new Set(zero.stuck)];
  const gold = (decision) =>
    dataset.several ? dataset.labels[decision % width] : data.answers[dataset.gold[decision]];
  const confusion = (decision) =>
    dataset.several
      ? `${gold(decision)} ${applies.has(decision) ? "missed" : "wrongly given"}`
      : `${gold(decision)} taken for ${data.answers[(errors.has(decision) ? zero : own).answers[decision]]}`;
  const sureness = (decision) => {
    const tenth = 10 * Math.min(9, Math.floor(zero.confidence[itemOf(decision)] / 10));
    return `${tenth} to ${tenth + 10}%`;
  };
  const groupings = new Map([
    ["gold label", gold],
    ["confusion pair", confusion],
    ["zero-shot's confidence", sureness],
    ...dataset.columns.map(([name, values]) => [`column ${name}`, (decision) => values[itemOf(decision)]]),
  ]);
  const fates = { ...own, errors: zero.stuck, unfixed: zero.unfixed };
  const decisions = (fate) => (fate === "all" ? [...Array(dataset.texts.length * width).keys()] : fates[fate]);
  return { own, zero, dataset, itemOf, groupings, decisions };
}

function showGroups({ own, decisions }, groupOf) {
  const fates = ["errors", "rescued", "corrupted"];
  const counts = new Map();
  fates.forEach((fate, column) => {
    for (const group of decisions(fate).map(groupOf)) {
      if (!counts.has(group)) counts.set(group, [0, 0, 0]);
      counts.get(group)[column]++;
    }
  });
  const groups = [...counts].sort(([, a], [, b]) => b[0] + b[2] - a[0] - a[2]);
  const most = Math.max(1, ...groups.flatMap(([, numbers]) => numbers));
  get("grouped-by").textContent = state.by;
  get("groups").replaceChildren();
  for (const [group, numbers] of groups.slice(0, shown.groups)) {
    const row = get("groups").insertRow();
    element(row, "th", group).scope = "row";
    numbers.forEach((count, column) => {
      const cell = row.insertCell();
      element(cell, "a", count).href = address({ ...state, fate: fates[column], group, search: "" });
      if (column === 1 && numbers[0]) cell.append(` (${Math.round((100 * count) / numbers[0])}%)`);
      const look = { background: column ? own.colour : "gray", opacity: column === 1 ? 1 : 0.45 };
      Object.assign(element(cell, "i").style, look, { width: `${(100 * count) / most}%` });
    });
  }
  get("more-groups").hidden = groups.length <= shown.groups;
  const names = [...new Set([...counts.keys(), state.group])].filter(Boolean).sort();
  fields.group.replaceChildren(new Option("any", ""), ...names.map((name) => new Option(name, name)));
}

function showItems({ own, zero, dataset, itemOf, decisions }, groupOf) {
  const inGroup = decisions(state.fate).filter((one) => !state.group || groupOf(one) === state.group);
  const search = state.search.toLowerCase();
  listed = [...new Set(inGroup.map(itemOf))]
    .map((at) => ({
      id: dataset.ids[at],
      beside: dataset.beside[at] ?? "",
      text: dataset.texts[at],
      gold: data.answers[dataset.gold[at]],
      zeroAnswer: data.answers[zero.answers[at]],
      zero: zero.confidence[at],
      ownAnswer: data.answers[own.answers[at]],
      own: own.confidence[at],
    }))
    .filter(({ text, beside }) => `${beside}\n${text}`.toLowerCase().includes(search));
  const [key, sign] = state.sort.startsWith("-") ? [state.sort.slice(1), -1] : [state.sort, 1];
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  listed.sort((a, b) => sign * compare(a[key], b[key]));
  for (const button of document.querySelectorAll("[data-sort]")) {
    button.parentElement.ariaSort = button.dataset.sort !== key ? null : sign > 0 ? "ascending" : "descending";
  }

  get("found").replaceChildren();
  for (const item of listed.slice(0, shown.items)) {
    const row = get("found").insertRow();
    for (const text of [item.text, item.gold, `${item.zeroAnswer} (${item.zero}%)`, `${item.ownAnswer} (${item.own}%)`]) {
      row.insertCell().textContent = text;
    }
    if (item.beside) element(row.cells[0], "small", item.beside);
  }
  get("count").textContent = `${own.name}: ${listed.length} of ${dataset.texts.length} items`;
  get("more").hidden = listed.length <= shown.items;
}

function show() {
  const now = view();
  if (!now.groupings.has(state.by)) state.by = DEFAULTS.by;
  fields.by.replaceChildren(...[...now.groupings.keys()].map((name) => new Option(name, name)));
  showGroups(now, now.groupings.get(state.by));
  showItems(now, now.groupings.get(state.by));
  for (const [name, field] of Object.entries(fields)) field.value = state[name];
}

function address(wanted) {
  const named = Object.entries(wanted).filter(([name, value]) => name === "condition" || value !== DEFAULTS[name]);
  return `#${new URLSearchParams(named)}`;
}

function read(hash) {
  state = { ...DEFAULTS, ...Object.fromEntries(new URLSearchParams(hash.slice(1))) };
  for (const name of ["condition", "fate"]) {
    if (![...fields[name].options].some(({ value }) => value === state[name])) state[name] = DEFAULTS[name];
  }
  shown = { items: PAGE, groups: shown?.groups ?? GROUPS };
  show();
}

function go(hash, step = "pushState") {
  // Inside MLflow's viewer the page has no address of its own to change.
  if (location.protocol !== "blob:") history[step](null, "", hash);
  read(hash);
}

function csvCell(value) {
  // A spreadsheet would run a cell that starts as a formula does.
  const text = String(value).replace(/^(?=\s*[=+\-@]|[\t\r])/, "'");
  return `"${text.replaceAll('"', '""')}"`;
}

get("save").addEventListener("click", () => {
  const header = ["id", "shown", "text", "gold", "zero_shot", "zero_shot_confidence", "prediction", "confidence"];
  const rows = listed.map((item) => Object.values({ ...item, zero: item.zero / 100, own: item.own / 100 }));
  const lines = [header, ...rows].map((row) => `${row.map(csvCell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: `${state.condition} ${state.fate}.csv` }).click();
});
for (const form of forms) {
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target: { name, value } }) => {
    const regrouped = name === "by" ? { group: "" } : {};
    go(address({ ...state, ...regrouped, [name]: value }), name === "search" ? "replaceState" : "pushState");
  });
}
get("more").addEventListener("click", () => {
  shown.items *= 5;
  show();
});
get("more-groups").addEventListener("click", () => {
  shown.groups = Infinity;
  show();
});
document.addEventListener("click", (event) => {
  const [link, sort] = [event.target.closest("a[href^='#']"), event.target.dataset.sort];
  if (sort) go(address({ ...state, sort: state.sort === sort ? `-${sort}` : sort }));
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.getAttribute("href"));
  get("items").scrollIntoView();
  get("items").focus();
});
addEventListener("popstate", () => read(location.hash));
read(location.hash);
if (location.hash) get("items").scrollIntoView();
