// Conveniences only. Every page works without them.
"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// A file that is too large is refused before it is sent.
const limit = Number(document.body.dataset.maxBytes);
function checkSize(input) {
  const size = [...input.files].reduce((sum, file) => sum + file.size, 0);
  input.setCustomValidity(size > limit ? `That is more than the limit of ${limit.toLocaleString("en")} bytes.` : "");
  return input.reportValidity();
}
all("input[type=file]").forEach((input) => input.addEventListener("change", () => checkSize(input)));

// On the first page, a table may be dropped anywhere.
for (const form of all("form.drop")) {
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type !== "drop" || !event.dataTransfer.files.length) return;
      form.elements.table.files = event.dataTransfer.files;
      if (checkSize(form.elements.table)) form.requestSubmit();
    });
  }
}

// A list of classes shows those of the chosen column.
function narrowClasses() {
  for (const list of all("[data-classes-of]")) {
    const column = list.form.elements[list.dataset.classesOf]?.value;
    const chosen = list.value;
    for (const group of all("optgroup", list)) group.hidden = group.disabled = !!column && group.label !== column;
    const same = all("option", list).find((option) => option.value === chosen && !option.parentNode.disabled);
    (same ?? list.options[0]).selected = true;
  }
}
document.addEventListener("change", narrowClasses);

function addEntry(button) {
  const entry = button.previousElementSibling.cloneNode(true);
  all("input, select", entry).forEach((control) => (control.value = ""));
  button.before(entry);
  return entry;
}
for (const button of all("[data-add]")) {
  button.hidden = false;
  button.addEventListener("click", () => addEntry(button).querySelector("input").focus());
}

// What is typed but not yet sent outlasts a reload.
const controls = () => all("main :is(input:not([type=file]), select, textarea)");
const isTick = (control) => ["radio", "checkbox"].includes(control.type);
const entries = (button) => all(".entry", button.parentNode).length;
document.addEventListener("input", () => {
  const values = controls().map((control) => (isTick(control) ? control.checked : control.value));
  sessionStorage.setItem(location.href, JSON.stringify([all("[data-add]").map(entries), values]));
});
const isReturn = performance.getEntriesByType("navigation")[0]?.type !== "navigate";
if (!isReturn) sessionStorage.removeItem(location.href);
const [counts, values] = JSON.parse(sessionStorage.getItem(location.href)) ?? [[], []];
all("[data-add]").forEach((button, at) => { while (entries(button) < counts[at]) addEntry(button); });
if (values.length === controls().length) {
  controls().forEach((control, at) => (control[isTick(control) ? "checked" : "value"] = values[at]));
}
narrowClasses();

// While a run works, the parts of its page that change are fetched again.
async function follow() {
  try {
    const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
    if (page.querySelector("h1").dataset.state !== document.querySelector("h1").dataset.state) return location.reload();
    for (const part of all("[data-live]")) {
      const fresh = page.getElementById(part.id);
      if (fresh.innerHTML !== part.innerHTML) part.replaceChildren(...fresh.childNodes);
      part.toggleAttribute("data-waiting", fresh.hasAttribute("data-waiting"));
    }
  } catch {
    return all("[data-waiting]").forEach((part) => part.append("riskcert no longer answers. Start it again."));
  }
  if (document.querySelector("[data-waiting]")) setTimeout(follow, 400);
}
if (document.querySelector("[data-waiting]")) setTimeout(follow, 400);
