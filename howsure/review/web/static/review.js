"use strict";

// Deciding one review: the buttons, the doubts, the keys, and sending.

const FIRST_LOOK = 700; // ms in which a press can only have been meant for the review before
const BETWEEN_PRESSES = 350;
const ROOM = 100; // px beside a doubt, for its other values or its note
let unseenUntil = 0;
let isSending = false;
let doubtAt = 0;

const decisionButton = (type) => one(`#decision button[value=${type}]`);
const isUnseen = () => performance.now() < unseenUntil;
const isVisible = (element) => element.checkVisibility();
const verdicts = () => all("#sheet .verdict :checked").map(({ value }) => value);

// A panel that holds something does not close, or Approve would pass over it unseen.
// A closed one is disabled too, so that its fields are not sent.
function showPanel(id) {
  const isEdited = isAnswerChanged() || isSheetChanged();
  id ??= isEdited ? "edit" : all("[name=message]").find(({ value }) => value)?.closest(".panel").id;
  for (const button of all("#decision [aria-controls]")) {
    const panel = document.getElementById(button.getAttribute("aria-controls"));
    panel.hidden = panel.disabled = panel.id !== id;
    button.setAttribute("aria-expanded", !panel.hidden);
  }
  showState();
}

// Only a click or a key moves the focus into a field, so that shortcuts work on a page just opened.
function enterPanel(id) {
  showPanel(id);
  if (id === "edit" && doubts().length) return editDoubt();
  (one("input:checked", openPanel()) ?? one("input, textarea", openPanel())).focus();
}

// Beside an edit, Approve would seem to approve the edit.
function showState() {
  if (!isOpen()) return;
  const [approve, save, panel] = [decisionButton("approve"), decisionButton("edit"), openPanel()];
  const isEditing = Boolean(save) && (panel?.id === "edit" || isAnswerChanged() || isSheetChanged());
  if (approve) Object.assign(approve, { hidden: isEditing, disabled: isEditing || Boolean(panel) });
  if (save) Object.assign(save, { hidden: !isEditing, disabled: Boolean(panel) && panel.id !== "edit" });
  decisionForm().classList.toggle("editing", panel?.id === "edit" || isSheetChanged());
  one("#drafted").hidden = !hasDraft();
  one("#discarded").hidden = !discarded;
  nameTheSave();
  markClaims();
  showDoubt();
}

// With several calls, the button says what will become of them.
function nameTheSave() {
  const label = one("[data-plain]");
  if (!label) return;
  const names = all("#sheet .verdict :checked").map((choice) => choice.parentElement.textContent.trim());
  const counts = [...new Set(names)].map((name) => `${names.filter((n) => n === name).length} × ${name}`);
  const areAll = (kind) => verdicts().every((verdict) => verdict === kind);
  const isNone = names.length > 0 && areAll("reject");
  const summary = `Save: ${counts.join(", ").replaceAll(" this call", "")}`;
  label.textContent = isNone ? label.dataset.none : areAll("approve") ? label.dataset.plain : summary;
  one("[aria-controls=reject]").hidden = isNone && !openPanel();
}

// Behind the editor lies a copy of its text, in which the claims that remain are marked.
function markClaims() {
  const [mirror, text] = [one("#mirror"), one("#answer")?.value];
  if (!mirror) return;
  mirror.replaceChildren();
  let end = 0;
  for (const { id, dataset: claim } of all(".answering .claim")) {
    const places = [text.lastIndexOf(claim.text, claim.start), text.indexOf(claim.text, claim.start)];
    const [start] = places.filter((at) => at >= end).sort((a, b) => Math.abs(a - claim.start) - Math.abs(b - claim.start));
    if (start === undefined) continue;
    const mark = Object.assign(document.createElement("mark"), { textContent: claim.text });
    Object.assign(mark.dataset, { note: id, start });
    mirror.append(text.slice(end, start), mark);
    end = start + claim.text.length;
  }
  mirror.append(`${text.slice(end)}\n`);
}

function doubts() {
  const inSheet = "#sheet :is(.value, tbody, .group, .section, .note).doubtful";
  const claims = all(".answering .claim").map((note) => one(`[aria-details=${note.id}]`) ?? note);
  return [...all(inSheet), ...claims, ...all("#mirror mark")].filter(isVisible);
}

function showDoubt(step = 0) {
  const found = doubts();
  doubtAt = Math.min(doubtAt, found.length - 1) + step;
  doubtAt = found[doubtAt] ? doubtAt : 0;
  const doubt = found[doubtAt];
  one("#doubts").hidden = !doubt;
  one("#doubts b").textContent = `Doubt ${doubtAt + 1} of ${found.length}`;
  one(".current")?.classList.remove("current");
  doubt?.classList.add("current");
  const note = document.getElementById(doubt?.dataset.note)?.cloneNode(true);
  note?.removeAttribute("id");
  one("#doubt-note")?.replaceChildren(note ?? "");
  return doubt;
}

// The source may cover the top of a small screen, and the buttons cover the bottom of any.
function bringIntoView(element) {
  if (!element) return;
  const isCovering = getComputedStyle(one(".pair")).display === "block";
  const top = (isCovering ? one(".asking").offsetHeight : 0) + (one(".done")?.offsetHeight ?? 0);
  const bottom = innerHeight - one(".decision").offsetHeight;
  const box = element.getBoundingClientRect();
  if (box.top < top) scrollBy(0, box.top - top - ROOM);
  else if (box.bottom + ROOM > bottom) scrollBy(0, Math.min(box.bottom + ROOM - bottom, box.top - top));
  showSourceOf(element);
}

// Scrolls a source with columns to the line that has the most of a row's values.
function showSourceOf(element) {
  const values = all("[name]:not([type=hidden])", element.closest("tbody") ?? element).map(({ value }) => value);
  const texts = all(".paired .asking :is(blockquote, h1).aligned").flatMap((part) => [...part.childNodes]);
  const lines = texts.flatMap((node) => [...(node.data ?? "").matchAll(/.+/g)].map((line) => ({ node, line })));
  const shared = ({ line }) => values.filter((value) => line[0].includes(value)).join("").length;
  const [best] = lines.filter(shared).sort((a, b) => shared(b) - shared(a));
  if (!best) return;
  const [range, pane] = [new Range(), one(".asking")];
  range.setStart(best.node, best.line.index);
  range.setEnd(best.node, best.line.index + 1);
  pane.scrollTop += range.getBoundingClientRect().top - pane.getBoundingClientRect().top - pane.clientHeight / 2;
}

function editDoubt() {
  const doubt = showDoubt();
  const controls = (part) => all(":is(.value > [name], #json, .offer:not(.was))", part).filter(isVisible);
  const field = doubt?.closest("#mirror") ? one("#answer") : [doubt, one("#sheet")].filter(Boolean).flatMap(controls)[0];
  field?.focus({ preventScroll: true });
  const start = Number(doubt?.dataset.start);
  if (start >= 0) field.setSelectionRange(start, start + doubt.textContent.length);
  else field?.select?.();
  bringIntoView(start >= 0 ? doubt : field);
}

function waitForALook(milliseconds) {
  unseenUntil = performance.now() + milliseconds;
  const mark = () => all("#decision [name=type]").forEach((b) => (b.ariaDisabled = isUnseen()));
  mark();
  setTimeout(mark, milliseconds + 5);
}

function leaveFor(address) {
  stored(() => (sessionStorage.howsureUnseen = 1));
  location.assign(address);
  return true;
}

// A link to a server that is down would lead to the browser's own error page.
async function follow(link) {
  if (await ask(`${ROOT}/static/icon.svg`)) location.assign(link.href);
  else say(`${NO_ANSWER} Try again.`);
}

// These two return whether the page is being left.
async function sendDecision(form, button) {
  if (!(await redrawing) || (button.value === "approve" && hasDraft())) return false;
  say("", one("#refusal"));
  keepDraft();
  const body = new URLSearchParams(new FormData(form));
  body.set("type", button.value);
  const response = await post(form.getAttribute("action"), body);
  if (response?.status === 204) {
    if (button.value !== "skip") forgetDraft();
    return leaveFor(response.headers.get("Location"));
  }
  if (needsSignIn(response)) return leaveFor(form.getAttribute("action"));
  const page = await pageOf(response);
  if (one("#decision", page)) showRefusal(page);
  else say(`${causeOf(response, page)} Your decision may not be stored. All that you typed is kept, and is safe to send again.`);
  return false;
}

async function sendAction(form) {
  const response = await post(form.action);
  if (needsSignIn(response) && form.id !== "sign-out") return leaveFor(location.pathname + location.search);
  if (form.id === "sign-out") forgetAllDrafts();
  if (response?.status === 204 || needsSignIn(response)) return leaveFor(response.headers.get("Location") ?? `${ROOT}/`);
  const page = await pageOf(response);
  // The server of the last page stops at once, and could not send that page's styles.
  if (one("[data-finished]", page)) {
    forgetAllDrafts();
    one("main").replaceWith(one("main", page));
  } else say(causeOf(response, page));
  return false;
}

// The server has drawn what was sent, and what was typed elsewhere is carried over.
function showRefusal(page) {
  say("");
  if (!one("#decision[data-open]", page)) {
    forgetDraft();
    one("main").replaceWith(one("main", page));
    return scrollTo(0, 0);
  }
  const [fields, isSame] = [sheetFields(), one("#decision", page).dataset.review === decisionForm().dataset.review];
  for (const panel of isSame ? all(".panel[hidden]") : []) page.getElementById(panel.id).replaceWith(panel);
  decisionForm().replaceWith(one("#decision", page));
  if (isSame) carry(fields);
  showPanel(openPanel()?.id);
  keepDraft();
  const invalid = one("[aria-invalid]");
  (invalid ?? one("textarea", openPanel() ?? decisionForm()))?.focus({ preventScroll: true });
  bringIntoView(invalid?.matches("#sheet *") ? invalid : one("#refusal:not(.decision *)"));
}

function use(values) {
  if (one("#edit textarea") && isAnswerChanged()) discarded = currentDraft();
  useAnswer(values);
  enterPanel("edit");
  keepDraft();
}

// Each call has its own decision and reason, so rejecting all of them only fills those in.
function rejectEveryCall() {
  for (const choice of all("#sheet .verdict [value=reject]")) choice.checked = true;
  const reasons = all("#sheet .said.reject textarea");
  const reason = reasons.find(({ value }) => !value) ?? reasons[0];
  reason.focus({ preventScroll: true });
  bringIntoView(reason);
}

function move(step) {
  const links = all("nav li a");
  const target = links[links.findIndex((link) => link.ariaCurrent) + step];
  const link = target ?? (step > 0 ? one("[rel=next]") : null);
  if (link) follow(link);
}

function onEnter(event) {
  const { target } = event;
  if (target.matches(".reviewer input")) return event.preventDefault(), target.blur();
  const isLine = target.matches("#sheet .value > textarea") && !target.value.includes("\n");
  const sends = target.matches("#decision input") || (isLine && !event.shiftKey);
  if (!(sends || event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  if (target.matches(".adding input")) return target.nextElementSibling.click();
  const panel = openPanel();
  redrawing.then(() => {
    const button = decisionButton(panel?.id ?? "edit");
    if (button && !button.hidden) button.click();
  });
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-key]");
  if (link) return event.preventDefault(), follow(link);
  const button = event.target.closest("#decision button");
  const id = button?.getAttribute("aria-controls");
  if (id) {
    if (!openPanel()) waitForALook(0); // to open a panel and send it is no slip
    if (id === "reject" && verdicts().length > 1) rejectEveryCall();
    else if (openPanel()?.id === id && !hasDraft() && event.detail) showPanel();
    else enterPanel(id);
    keepDraft();
  } else if (button?.id === "to-sheet") showPanel("edit"), editDoubt();
  else if (button?.id === "next-doubt") bringIntoView(showDoubt(1));
  else if (button?.id === "discard") replaceDraft({});
  else if (button?.id === "restore") replaceDraft(discarded);
  else if (button?.dataset.use) use(JSON.parse(button.dataset.use));
});

document.addEventListener("keydown", (event) => {
  if (event.isComposing) return;
  if (event.repeat) {
    // A held key must not approve the whole queue.
    if (event.key === "Enter" && !event.target.matches("textarea")) event.preventDefault();
    return;
  }
  if (event.key === "Escape") {
    document.activeElement.blur();
    if (openPanel()) showPanel(hasDraft() ? openPanel().id : undefined), keepDraft();
    return;
  }
  if (event.key === "Enter") return onEnter(event);
  if (event.target.matches("input, textarea, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const button = all("[data-key]").find((item) => item.dataset.key === key);
  if (button) {
    event.preventDefault();
    button.click();
  } else if (key === "u" && one("nav")) say("There is nothing to undo.");
  else if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
});

document.addEventListener("submit", async (event) => {
  const isDecision = event.target.id === "decision";
  if (!isDecision && !event.target.matches("[data-send]")) return;
  event.preventDefault();
  if (isDecision && isUnseen()) return waitForALook(Math.max(unseenUntil - performance.now(), BETWEEN_PRESSES));
  if (isSending) return;
  isSending = true;
  let isLeaving = false;
  try {
    isLeaving = await (isDecision ? sendDecision : sendAction)(event.target, event.submitter);
  } finally {
    isSending = isLeaving;
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.matches(".verdict input")) bringIntoView(all(".said", target.closest(".call")).find(isVisible));
});

addEventListener("pageshow", (event) => event.persisted && location.reload());

// The name is kept from the moment that it is typed, and not only once something is decided.
one(".reviewer input")?.addEventListener("input", ({ target }) => {
  const name = encodeURIComponent(target.value);
  document.cookie = `howsure_reviewer=${name}; path=/; max-age=31536000; samesite=lax`;
});

// With no storage, every page waits.
if (stored(() => Boolean(sessionStorage.howsureUnseen)) ?? true) waitForALook(FIRST_LOOK);
stored(() => delete sessionStorage.howsureUnseen);
for (const messages of all(".messages, .asking:has(.messages)")) messages.scrollTop = messages.scrollHeight;
const current = one("nav [aria-current]");
if (current) one("nav ol").scrollTop = current.offsetTop - one("nav ol").clientHeight / 2;
stored(tidyDrafts);
restoreDraft();
if (isOpen()) {
  showPanel(openPanel()?.id);
  const hasWarning = one("#returned, #taken .note, :is(#decision, .answering section) > .note.warn"); // which comes first
  redrawing.then(() => bringIntoView(one("#sheet [aria-invalid]") ?? (hasWarning ? null : showDoubt())));
}
