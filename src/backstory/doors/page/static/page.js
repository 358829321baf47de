// The server renders everything. This sends forms, swaps in what it renders next, and looks after the focus.
"use strict";

const root = document.documentElement;
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const controls = () => all("main :is(a, button, select, textarea, summary, input:not([type=hidden]))");
const isChanged = (field) =>
  field.type === "checkbox" ? field.checked !== field.defaultChecked : field.value !== field.defaultValue;
const UNREACHABLE = "Backstory does not answer. Is it still running?";

let opener = null; // The button that began the edit under way.
let searching = null;

async function load(url, signal) {
  const response = await fetch(new URL(url, location.origin), { signal });
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function prepare() {
  const theme = one(`[name=theme][value=${root.dataset.theme}]`);
  if (theme) theme.checked = true;
  const sections = one(".side nav");
  sections.scrollLeft = (one("[aria-current]", sections)?.offsetLeft ?? 0) - sections.clientWidth / 3;
  countTicks();
}

function countTicks() {
  const label = one("#ticked");
  if (label) label.textContent = `${all("[name=reply]:checked").length} ticked`;
}

// Shows the page afresh after a change. What is being typed elsewhere on it, and the focus, stay.
async function refresh(url, origin) {
  const fresh = await load(url || location.href);
  const target = new URL(url || location.href, location.origin);
  const stays = target.pathname === location.pathname;
  const position = controls().indexOf(origin);
  const drafts = stays ? all("main input[id]").filter(isChanged) : [];
  const editing = stays ? all(".editing").map((row) => [one(".editor [name=id]", row).value, row]) : [];
  if (url && target.href !== location.href) history.pushState(null, "", target);
  document.title = fresh.title;
  for (const part of [".side", "main"]) one(part).replaceWith(one(part, fresh));
  for (const draft of drafts) document.getElementById(draft.id)?.replaceWith(draft);
  for (const [id, row] of editing) one(`.editor [name=id][value="${CSS.escape(id)}"]`)?.closest(".editable").replaceWith(row);
  prepare();
  if (!stays) scrollTo(0, 0);
  if (url) one("#here")?.scrollIntoView({ block: "nearest" });
  const visible = stays && position >= 0 ? controls().slice(position).find((control) => control.offsetParent) : null;
  (visible ?? one("main")).focus({ preventScroll: true });
}

function toast(message, undo, failed = false) {
  const box = make("div", { className: failed ? "toast failed" : "toast" });
  box.append(make("span", { textContent: message }));
  if (undo) {
    const form = make("form", { method: "post", action: root.dataset.undo });
    form.append(make("input", { type: "hidden", name: "id", value: undo }), make("button", { textContent: "Undo" }));
    box.append(form);
  }
  const close = make("button", { textContent: "×", ariaLabel: "Dismiss", className: "dismiss" });
  close.addEventListener("click", () => box.remove());
  box.append(close);
  one("#toasts").replaceChildren(box);
  const fade = () => (box.matches(":hover, :focus-within") ? setTimeout(fade, 2000) : box.remove());
  if (!failed) setTimeout(fade, 9000);
}

function refuse(form, message) {
  if (!one("input:not([type=hidden]), textarea, select", form)) return toast(message, "", true);
  const note = make("p", { className: "refusal", role: "alert", textContent: message });
  form.insertBefore(note, one(".on-error, .buttons.end", form));
}

async function send(form, button) {
  if (form.ariaBusy) return;
  const origin = form.closest("dialog, .editing") ? opener : document.activeElement;
  const label = button?.textContent;
  one(".refusal", form)?.remove();
  form.ariaBusy = "true";
  if (button?.dataset.busy) button.textContent = button.dataset.busy;
  try {
    const body = new URLSearchParams(new FormData(form));
    const answer = await (await fetch(new URL(form.getAttribute("action"), location.origin), { method: "POST", body })).json();
    if (answer.error) return refuse(form, answer.error.message ?? answer.error);
    form.reset();
    form.closest(".editing")?.classList.remove("editing");
    await refresh(answer.go, origin);
    toast(answer.message, answer.undo);
  } catch {
    refuse(form, UNREACHABLE);
  } finally {
    form.ariaBusy = null;
    if (button?.dataset.busy) button.textContent = label;
  }
}

async function search(form, wait) {
  searching?.abort();
  const { signal } = (searching = new AbortController());
  await new Promise((resolve) => setTimeout(resolve, wait));
  if (signal.aborted) return;
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  const url = query.size ? `/?${query}` : "/";
  try {
    const results = one("#results", await load(url, signal));
    if (!results) return location.assign(url);
    one("#results").replaceWith(results);
    one("#announcement").textContent = results.dataset.summary;
    history.replaceState(null, "", url);
  } catch {
    if (!signal.aborted) toast(UNREACHABLE, "", true);
  }
}

function cancel(within) {
  const form = within.closest("form");
  form.reset();
  one(".refusal", form)?.remove();
  form.closest("dialog")?.close();
  const row = form.closest(".editing");
  row?.classList.remove("editing");
  if (row) one("[data-edits]", row).focus();
}

addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target.matches(".search")) search(event.target, 0);
  else send(event.target, event.submitter);
});

addEventListener("input", ({ target }) => {
  if (target.form?.matches(".search")) search(target.form, target.type === "search" ? 120 : 0);
  if (target.name === "theme") root.dataset.theme = localStorage.theme = target.value;
  target.closest(".control")?.classList.add("changed");
  countTicks();
});

addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  const { opens, edits, cancels, copies } = button.dataset;
  if (opens || edits !== undefined) opener = button;
  if (opens) document.getElementById(opens).showModal();
  if (cancels !== undefined) cancel(button);
  if (edits !== undefined) {
    const row = button.closest(".editable");
    row.classList.add("editing");
    const field = one("textarea", row);
    field.focus();
    if ("oneLine" in field.dataset) field.setSelectionRange(field.value.length, field.value.length);
  }
  if (copies) {
    getSelection().selectAllChildren(button.previousElementSibling); // There is no clipboard without HTTPS or loopback.
    navigator.clipboard?.writeText(copies).then(() => toast("Copied."), () => {});
  }
});

addEventListener("keydown", (event) => {
  const { key, target } = event;
  const oneLine = target.matches("[data-one-line]");
  if (event.isComposing) return;
  if (key === "Escape" && oneLine) return cancel(target);
  if (key === "Enter" && (oneLine || (target.matches("textarea") && (event.ctrlKey || event.metaKey)))) {
    event.preventDefault();
    return target.form.requestSubmit();
  }
  if (key === "/" && !event.ctrlKey && !event.metaKey && !target.closest("input, textarea, select, dialog")) {
    event.preventDefault();
    return one("#q") ? one("#q").select() : location.assign(root.dataset.search);
  }
  const stops = all("#q, #results a.row");
  if ((key === "ArrowDown" || key === "ArrowUp") && stops.includes(target)) {
    event.preventDefault();
    stops[stops.indexOf(target) + (key === "ArrowDown" ? 1 : -1)]?.focus();
  }
});

addEventListener("beforeunload", (event) => all("[data-draft]").some(isChanged) && event.preventDefault());

// Following the skip link also fires popstate, and must not load anything.
addEventListener("popstate", () => location.hash === "#main" || location.reload());

addEventListener("DOMContentLoaded", prepare);

async function keepCurrent() {
  const region = one("[data-live]");
  if (region && !document.hidden && !region.contains(document.activeElement) && getSelection().isCollapsed) {
    const fresh = (await load(location.href).catch(() => null))?.getElementById(region.id);
    if (fresh && !fresh.isEqualNode(region)) region.replaceWith(fresh);
  }
  setTimeout(keepCurrent, 3000);
}
setTimeout(keepCurrent, 3000);

// Last, because a browser that blocks storage throws here.
root.dataset.theme = localStorage.theme ?? "system";
