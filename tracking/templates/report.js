// The explorer. Users' text reaches the page only through textContent and Option.
const PAGE = 25;
const data = JSON.parse(document.getElementById("data").textContent);
const form = document.getElementById("filters");
const fields = form.elements;
const more = document.getElementById("more");
let limit = PAGE;
let listed;

function listLabels(dataset) {
  if (listed === dataset) return;
  listed = dataset;
  fields.label.replaceChildren(new Option("any", ""), ...dataset.labels.map((name) => new Option(name, name)));
}

function show() {
  const own = data.conditions[fields.condition.value];
  const zero = data.conditions[own.reference];
  const dataset = data.datasets[own.dataset];
  listLabels(dataset);
  const [fate, label, search] = [fields.fate.value, fields.label.value, fields.search.value.toLowerCase()];
  const [least, most] = [Number(fields.least.value), Number(fields.most.value || 100)];
  const hasLabel = data.answers.map((gold) => !label || (dataset.several ? gold.split("; ") : [gold]).includes(label));
  const found = [...dataset.texts.keys()].filter(
    (at) =>
      own.fates[at] & fate &&
      hasLabel[dataset.gold[at]] &&
      least <= zero.confidence[at] &&
      zero.confidence[at] <= most &&
      dataset.texts[at].toLowerCase().includes(search),
  );

  const body = document.getElementById("found");
  body.replaceChildren();
  for (const at of found.slice(0, limit)) {
    const said = [zero, own].map((by) => `${data.answers[by.answers[at]]} (${by.confidence[at]}%)`);
    const row = body.insertRow();
    for (const text of [dataset.texts[at], data.answers[dataset.gold[at]], ...said]) {
      row.insertCell().textContent = text;
    }
  }
  document.getElementById("count").textContent = `${found.length} of ${dataset.texts.length} items`;
  more.hidden = found.length <= limit;
}

function restart() {
  limit = PAGE;
  show();
}

form.addEventListener("input", restart);
form.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", () => {
  limit *= 4;
  show();
});
for (const link of document.querySelectorAll("a[data-fate]")) {
  link.addEventListener("click", () => {
    form.reset();
    fields.condition.value = link.dataset.condition;
    fields.fate.value = link.dataset.fate;
    restart();
  });
}
show();
