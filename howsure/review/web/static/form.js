"use strict";

// Talking to the server, and the form of a record or of calls, which the server draws.

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const decisionForm = () => one("#decision");
const isToggle = (control) => control.matches("[type=checkbox], [type=radio]");
const isSent = (control) => !isToggle(control) || control.checked;

const TIMEOUT = 30_000;
const NO_ANSWER = "The server did not answer.";
let redrawing = Promise.resolve(true);
let restoring = null; // the fields of a draft, until the form shows them

// Returns null if no reply came. Only a sign-in that has ended redirects these requests.
async function ask(url, options = {}) {
  const headers = { "Howsure-Script": "1" };
  const signal = AbortSignal.timeout(TIMEOUT);
  return fetch(url, { headers, signal, redirect: "manual", ...options }).catch(() => null);
}

// A review that has been deleted leaves the screen, and its draft leaves the browser.
async function post(url, body) {
  const response = await ask(url, { method: "POST", body });
  if (response?.status === 410 && url.includes(decisionForm()?.dataset.base)) {
    forgetDraft();
    leaveFor(decisionForm().dataset.base);
  }
  return response;
}

const needsSignIn = (response) => response?.status === 401 || response?.type === "opaqueredirect";

// The page is empty if no reply came, or if it broke off.
async function pageOf(response) {
  const text = await response?.text().catch(() => null);
  return new DOMParser().parseFromString(text ?? "", "text/html");
}

function causeOf(response, page) {
  return response ? (one("main p", page)?.textContent ?? "The server failed.") : NO_ANSWER;
}

function say(text, note = one("#failure")) {
  note.textContent = text;
  note.hidden = !text;
}

function isTouched(control) {
  if (isToggle(control)) return control.checked !== control.defaultChecked;
  if (!control.options) return control.value !== control.defaultValue;
  return control.value !== (one("[selected]", control) ?? control.options[0]).value;
}

function isSheetChanged() {
  if (restoring !== null) return restoring !== "sheet=";
  return Boolean(one("#sheet [data-changed]")) || all("#sheet [name]").some(isTouched);
}

function sheetFields() {
  const sent = all("#sheet [name]").filter(isSent);
  return restoring ?? String(new URLSearchParams(sent.map(({ name, value }) => [name, value])));
}

// The server draws the form, so that what is shown is what it will read.
function redraw(change, draft = null) {
  if (draft !== null) [restoring, one("#sheet").inert] = [draft, true];
  redrawing = redrawing.then(async () => {
    let fields, html;
    do {
      fields = sheetFields();
      const body = new URLSearchParams(fields);
      body.set("change", change);
      const response = await post(`${decisionForm().dataset.base}/draft`, body);
      if (needsSignIn(response)) location.reload();
      html = response?.ok && (await response.text().catch(() => null));
      if (!html) {
        // The model's values must not stand in for a draft, so the form then stays inert.
        say(`${NO_ANSWER} ${restoring === null ? "Try again." : "Reload to see your draft."}`);
        return restoring === null;
      }
    } while (fields !== sheetFields()); // more was typed meanwhile
    [restoring, one("#sheet").inert] = [null, false];
    swapSheet(html, change);
    carry(fields, change);
    say("");
    document.dispatchEvent(new CustomEvent("redrawn", { detail: draft === null }));
    return true;
  });
}

// What was typed into a row that is removed, or a group that is set to none, stays in the form unseen.
function carry(fields, change = "") {
  const posted = new URLSearchParams(fields);
  if (!posted.has("sheet") || !one("#sheet [name=sheet]")) return;
  const [verb, target] = change.split(" ");
  const drawn = new Set(all("#sheet [name]").map(({ name }) => name));
  for (const [name, value] of posted) {
    const isReplaced = verb === "take" && `${name.replace(/^\w+:/, "")}/`.startsWith(`${target}/`);
    if (drawn.has(name) || isReplaced) continue;
    one("#sheet").append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  }
}

function swapSheet(html, change) {
  const sheet = one("#sheet");
  const focused = sheet.contains(document.activeElement) && document.activeElement;
  const controls = "input:not([type=hidden]), textarea, select";
  const known = new Set(all(controls, sheet).map((control) => control.id));
  sheet.innerHTML = html;
  if (!focused) return;
  const [verb, name] = change.split(" ");
  const same = (button) => button.dataset.change === (verb === "remove" ? `add ${name}` : change);
  const fresh = verb !== "take" && all(controls, sheet).find((control) => !known.has(control.id));
  const again = document.getElementById(focused.id) ?? (fresh || all("button", sheet).find(same));
  (again?.checkVisibility() ? again : document.getElementById(name))?.focus();
}

document.addEventListener("input", ({ target }) => {
  if (target.matches(".kind")) return redraw("");
  if (!target.matches("#sheet .value > [name]")) return;
  const beside = all("#sheet [data-for]").filter((part) => part.dataset.for === target.name);
  for (const part of [target.parentElement, ...beside]) part.classList.add("changed");
  for (const offer of beside.flatMap((part) => all("[aria-pressed]", part))) {
    offer.ariaPressed = one("span", offer).textContent === target.value;
  }
});

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-change]");
  if (button) redraw(button.dataset.change);
});
