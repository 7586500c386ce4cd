"use strict";

// The fields of one review: the form of a record or of calls, and the draft of all that is typed.

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const decisionForm = () => one("#decision");
const openPanel = () => one(".panel:not([hidden])");
const isToggle = (control) => control.matches("[type=checkbox], [type=radio]");

const DRAFTS = "howsure-draft:";
const DRAFT_LIFE = 30 * 86400 * 1000;
const PATIENCE = 30_000;
let isDraftUnsaved = false;
let isDraftOurs = false; // another tab may have one of the same review
let redrawing = Promise.resolve(true);

function post(url, body) {
  const headers = { "Howsure-Script": "1" };
  return fetch(url, { method: "POST", body, headers, signal: AbortSignal.timeout(PATIENCE) });
}

// The page is empty if no reply came, or if it broke off.
async function pageOf(response) {
  const text = await response?.text().catch(() => null);
  return new DOMParser().parseFromString(text ?? "", "text/html");
}

function say(failure) {
  const note = one("#failure");
  if (!note) return;
  note.textContent = failure;
  note.hidden = !failure;
}

function isTouched(control) {
  if (isToggle(control)) return control.checked !== control.defaultChecked;
  if (!control.options) return control.value !== control.defaultValue;
  return control.value !== (one("[selected]", control) ?? control.options[0]).value;
}

function isSheetChanged() {
  return Boolean(one("#sheet [data-changed]")) || all("#sheet [name]").some(isTouched);
}

function sheetFields() {
  const sent = all("#sheet [name]").filter((control) => !isToggle(control) || control.checked);
  return String(new URLSearchParams(sent.map((control) => [control.name, control.value])));
}

// The server draws the form, so that what is shown is what it will read.
function redraw(change, fields) {
  const isRestoring = fields !== undefined;
  redrawing = redrawing.then(async () => {
    const sheet = one("#sheet");
    sheet.inert = isRestoring;
    try {
      let before, html;
      do {
        before = sheetFields();
        const body = new URLSearchParams(fields ?? before);
        body.set("change", change);
        const response = await post(decisionForm().dataset.redraw, body);
        if (response.status === 401) location.reload(); // to sign in, and then come back
        if (!response.ok) throw new Error(response.statusText);
        html = await response.text();
      } while (before !== sheetFields()); // more was typed meanwhile
      sheet.inert = false;
      swapSheet(sheet, html, change);
      say("");
      keepDraft();
      return true;
    } catch {
      // The model's values must not stand in for a draft, so the form stays inert.
      say(`The server did not answer. ${isRestoring ? "Reload to see your draft." : "Try again."}`);
      return !isRestoring;
    }
  });
}

function swapSheet(sheet, html, change) {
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

function useAnswer(values) {
  for (const control of all("#edit [name=answer]")) {
    if (isToggle(control)) control.checked = values.includes(control.value);
    else control.value = values[0];
  }
}

function isAnswerChanged() {
  const held = all("#edit [name=answer]").filter((control) => !isToggle(control) || control.checked);
  const own = one("#edit")?.dataset.own ?? "[]";
  return JSON.stringify(held.map((control) => control.value)) !== JSON.stringify(JSON.parse(own));
}

function hasDraft() {
  if (one("#sheet")?.inert) return true;
  return isSheetChanged() || isAnswerChanged() || all("[name=message]").some(({ value }) => value);
}

// What is shown of a draft if somebody else decides the review first.
function draftInWords() {
  const edited = isAnswerChanged() ? all("#edit textarea, #edit input:not([type])") : [];
  const texts = [...edited, ...all("#json, [name=message]")].map(({ value }) => value);
  const fields = all("#sheet .value.changed > [aria-label]");
  return [...fields.map((c) => `${c.ariaLabel}: ${c.value}`), ...texts].filter(Boolean).join("\n");
}

function keepDraft() {
  const form = decisionForm();
  if (!form?.matches("[data-open]") || one("#sheet")?.inert) return;
  const held = (control) => [control.id, isToggle(control) ? control.checked : control.value];
  const draft = {
    at: Date.now(),
    panel: openPanel()?.id,
    sheet: isSheetChanged() ? sheetFields() : undefined,
    values: all(".panel [id][name]").map(held),
    words: draftInWords(),
  };
  try {
    if (hasDraft()) localStorage.setItem(DRAFTS + form.dataset.review, JSON.stringify(draft));
    else if (isDraftOurs) localStorage.removeItem(DRAFTS + form.dataset.review);
    isDraftOurs = hasDraft();
    isDraftUnsaved = false;
  } catch {
    isDraftUnsaved = hasDraft(); // the browser's storage is full or turned off
  }
  document.dispatchEvent(new Event("drafted"));
}

function forgetDraft() {
  isDraftUnsaved = false;
  decisionForm().removeAttribute("data-open");
  if (storedDraft()) localStorage.removeItem(DRAFTS + decisionForm().dataset.review);
}

function storedDraft() {
  try {
    for (const key of Object.keys(localStorage).filter((name) => name.startsWith(DRAFTS))) {
      if (Date.now() - JSON.parse(localStorage[key]).at > DRAFT_LIFE) localStorage.removeItem(key);
    }
    return JSON.parse(localStorage.getItem(DRAFTS + decisionForm().dataset.review));
  } catch {
    return null;
  }
}

// Returns the id of the panel that was open.
function restoreDraft() {
  const draft = decisionForm() && storedDraft();
  if (!draft) return undefined;
  if (!decisionForm().matches("[data-open]")) {
    if (draft.words && one("#leftover")) {
      one("#leftover pre").textContent = draft.words;
      one("#leftover").hidden = false;
    }
    return undefined;
  }
  isDraftOurs = true;
  for (const [id, value] of draft.values) {
    const control = document.getElementById(id);
    if (control) control[isToggle(control) ? "checked" : "value"] = value;
  }
  if (draft.sheet) {
    one("#sheet").inert = true;
    redraw("", draft.sheet);
  }
  return draft.panel;
}

document.addEventListener("input", ({ target }) => {
  if (!target.closest("#decision")) return;
  if (target.matches("#sheet .value > [name]:not(.kind)")) {
    const beside = all("#sheet [data-for]").filter((part) => part.dataset.for === target.name);
    for (const part of [target.parentElement, ...beside]) part.classList.add("changed");
    for (const offer of beside.flatMap((part) => all("[aria-pressed]", part))) {
      offer.ariaPressed = one("span", offer).textContent === target.value;
    }
  }
  keepDraft();
  if (target.matches(".kind")) redraw("");
});

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-change]");
  if (button) redraw(button.dataset.change);
});

addEventListener("beforeunload", (event) => isDraftUnsaved && event.preventDefault());
