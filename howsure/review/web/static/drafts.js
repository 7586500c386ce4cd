"use strict";

// All that is typed into a review is one draft in the browser's storage, which its tabs share.

const DRAFTS = "howsure-draft:";
const DRAFT_LIFE = 30 * 86400 * 1000;
const { site: SITE, root: ROOT, user: USER } = document.body.dataset;
let discarded; // the draft that was last put aside
let isDraftUnsaved = false;

const openPanel = () => one(".panel:not([hidden])");
const draftKey = () => DRAFTS + decisionForm().dataset.review;
const isOpen = () => Boolean(one("#decision[data-open]"));

// A browser's storage may be full or turned off. Returns undefined if it is.
function stored(use) {
  try {
    return use();
  } catch {}
}

function draftsIn(storage) {
  const keys = Object.keys(storage).filter((key) => key.startsWith(DRAFTS));
  const drafts = keys.map((key) => [key, JSON.parse(storage[key])]);
  return drafts.filter(([, draft]) => (draft.site ?? SITE) === SITE || isStale(draft));
}

const isStale = (draft) => Date.now() - draft.at > DRAFT_LIFE;

function useAnswer(values) {
  for (const control of all("#edit [name=answer]")) {
    if (isToggle(control)) control.checked = values.includes(control.value);
    else control.value = values[0];
  }
}

function isAnswerChanged() {
  const held = all("#edit [name=answer]").filter(isSent).map(({ value }) => value);
  return JSON.stringify(held) !== JSON.stringify(JSON.parse(one("#edit")?.dataset.own ?? "[]"));
}

function hasDraft() {
  return isSheetChanged() || isAnswerChanged() || all("[name=message]").some(({ value }) => value);
}

// What is shown of a draft if somebody else decides the review first.
function draftInWords() {
  const edited = isAnswerChanged() ? all("#edit textarea, #edit input:not([type])") : [];
  const texts = [...edited, ...all("#json, [name=message], .said textarea")].map(({ value }) => value);
  const fields = all("#sheet .value.changed > [aria-label]");
  return [...fields.map((c) => `${c.ariaLabel}: ${c.value}`), ...texts].filter(Boolean).join("\n");
}

function currentDraft() {
  const held = (control) => [control.id, isToggle(control) ? control.checked : control.value];
  return {
    panel: openPanel()?.id,
    sheet: isSheetChanged() ? sheetFields() : undefined,
    values: all(".panel [id][name]").map(held),
    refusal: one("#refusal").textContent,
    words: draftInWords(),
    isEmpty: !hasDraft(),
  };
}

// An empty one is stored too, so that a draft from the server stays discarded.
function keepDraft() {
  if (!isOpen()) return;
  const about = { at: Date.now(), site: SITE, user: USER, base: decisionForm().dataset.base };
  const text = JSON.stringify({ ...currentDraft(), ...about, discarded });
  isDraftUnsaved = !stored(() => (localStorage[draftKey()] = text)) && hasDraft();
  showState();
}

function showDraft(draft) {
  if (one("#edit")) useAnswer(JSON.parse(one("#edit").dataset.own));
  for (const message of all("[name=message]")) message.value = "";
  for (const [id, value] of draft.values ?? []) {
    const control = document.getElementById(id);
    if (control) control[isToggle(control) ? "checked" : "value"] = value;
  }
  say(draft.refusal ?? "", one("#refusal"));
  if (one("#answer")) one("#answer").ariaInvalid = draft.refusal && draft.panel === "edit" ? "true" : null;
  if (one("#sheet") && (draft.sheet || isSheetChanged())) redraw("", draft.sheet ?? "sheet=");
  showPanel(draft.panel);
}

// Nothing is lost by this, since what it replaces can be restored.
function replaceDraft(draft) {
  discarded = hasDraft() ? currentDraft() : undefined;
  showDraft(draft);
  keepDraft();
}

function forgetDraft() {
  isDraftUnsaved = false;
  decisionForm().removeAttribute("data-open");
  stored(() => localStorage.removeItem(draftKey()));
}

function forgetAllDrafts() {
  stored(() => draftsIn(localStorage).forEach(([key]) => localStorage.removeItem(key)));
}

function moveDrafts(from, to) {
  for (const [key] of draftsIn(from)) {
    to[key] ??= from[key];
    from.removeItem(key);
  }
}

// Drafts leave the browser once their review is decided, or their writer has signed out.
function tidyDrafts() {
  // The host's sign-in may only have timed out, so this tab holds them for as long as it is open.
  if (one("[data-signed-out]")) return moveDrafts(localStorage, sessionStorage);
  if (USER) moveDrafts(sessionStorage, localStorage);
  for (const [key, draft] of draftsIn(localStorage)) {
    if (isStale(draft) || (USER && draft.user !== USER)) localStorage.removeItem(key);
    else if (one(".sections") && !(isOpen() && key === draftKey())) forgetIfDecided(key, draft);
  }
}

async function forgetIfDecided(key, draft) {
  const response = draft.base && (await ask(`${draft.base}/undecided`));
  if (response?.ok && (await response.text()) === "false") localStorage.removeItem(key);
}

function restoreDraft() {
  const draft = decisionForm() && stored(() => JSON.parse(localStorage[draftKey()]));
  const address = new URL(location);
  if (!isOpen()) {
    if (!draft?.words || !one("#leftover")) return;
    one("#leftover pre").textContent = draft.words;
    one("#leftover").hidden = false;
  } else if (address.searchParams.has("draft")) {
    // The server's draft was asked for, and is the reviewer's own from here on.
    discarded = draft?.isEmpty ? draft.discarded : draft;
    keepDraft();
    address.searchParams.delete("draft");
    history.replaceState(null, "", address);
  } else if (draft) {
    discarded = draft.discarded;
    showDraft(draft);
  }
}

document.addEventListener("input", ({ target }) => target.closest("#decision") && keepDraft());
document.addEventListener("redrawn", ({ detail: isNew }) => (isNew ? keepDraft() : showState()));
addEventListener("storage", ({ key, newValue }) => isOpen() && key === draftKey() && newValue && restoreDraft());
addEventListener("beforeunload", (event) => isDraftUnsaved && event.preventDefault());
