"use strict";

// Deciding one review: the buttons, the keys, and sending.

const FIRST_LOOK = 700; // ms in which a press can only have been meant for the review before
const BETWEEN_PRESSES = 350;
let unseenUntil = 0;
let isSending = false;

const decisionButton = (type) => one(`#decision button[value=${type}]`);
const isUnseen = () => performance.now() < unseenUntil;

// A closed panel is disabled too, so that its fields are not sent.
function showPanel(id) {
  for (const button of all("#decision [aria-controls]")) {
    const panel = document.getElementById(button.getAttribute("aria-controls"));
    panel.hidden = panel.disabled = panel.id !== id;
    button.setAttribute("aria-expanded", !panel.hidden);
  }
  const panel = openPanel();
  showButtons();
  if (panel) (one("input:checked", panel) ?? one("input, textarea", panel)).focus();
  else document.activeElement.blur();
  panel?.scrollIntoView({ block: "nearest" });
}

// Beside an edit, Approve would seem to approve the edit.
function showButtons() {
  const [approve, save, panel] = [decisionButton("approve"), decisionButton("edit"), openPanel()];
  const isEditing = Boolean(save) && (panel?.id === "edit" || isSheetChanged());
  if (approve) Object.assign(approve, { hidden: isEditing, disabled: isEditing || Boolean(panel) });
  if (save) Object.assign(save, { hidden: !isEditing, disabled: Boolean(panel) && panel.id !== "edit" });
  if (one("#drafted")) one("#drafted").hidden = !hasDraft();
}

function waitForALook(milliseconds) {
  unseenUntil = performance.now() + milliseconds;
  const mark = () => all("#decision [name=type]").forEach((b) => (b.ariaDisabled = isUnseen()));
  mark();
  setTimeout(mark, milliseconds + 5);
}

async function send(form, button) {
  if (!(await redrawing) || (button.value === "approve" && isSheetChanged())) return;
  keepDraft();
  const body = new URLSearchParams(new FormData(form));
  body.set("type", button.value);
  const response = await post(form.getAttribute("action"), body).catch(() => null);
  if (response?.status === 204) {
    if (button.value !== "skip") forgetDraft();
    try {
      sessionStorage.howsureUnseen = 1;
    } catch {} // with no storage, every page waits
    location.assign(response.headers.get("Location"));
    return true;
  }
  if (response?.status === 401) return location.assign(form.getAttribute("action"));
  const page = await pageOf(response);
  if (one("#decision", page)) return showRefusal(page);
  const cause = response ? (one("main p", page)?.textContent ?? "The server failed.") : "The server did not answer.";
  say(`${cause} Your decision may not be stored. All that you typed is kept, and is safe to send again.`);
}

// The server has drawn what was sent, and what was typed into other panels is carried over.
function showRefusal(page) {
  if (one("#decision", page).matches("[data-open]")) {
    for (const panel of all(".panel[hidden]")) page.getElementById(panel.id).replaceWith(panel);
    decisionForm().replaceWith(one("#decision", page));
  } else one("main").replaceWith(one("main", page));
  showPanel(openPanel()?.id);
  (one("[aria-invalid]") ?? one("main [role=alert]:not([hidden])"))?.scrollIntoView({ block: "center" });
  one("[aria-invalid]")?.focus();
}

// Goes on from the field that has the focus, and starts again after the last.
function toNextDoubt() {
  const usable = (query) => all(query).filter((control) => control.checkVisibility());
  const doubts = usable("#sheet .value.doubtful > [name], #sheet :not(.entry, tr).doubtful .offer:not(.was)");
  const stops = doubts.length ? doubts : usable("#sheet [name]:not([type=checkbox])");
  const next = stops[(stops.indexOf(toNextDoubt.last) + 1) % stops.length];
  toNextDoubt.last = next;
  next?.scrollIntoView({ block: "center" });
  next?.focus();
  next?.select?.();
}

function discard() {
  if (one("#edit")) useAnswer(JSON.parse(one("#edit").dataset.own));
  for (const message of all("[name=message]")) message.value = "";
  for (const refusal of all("#refusal")) refusal.remove();
  one("#answer")?.removeAttribute("aria-invalid");
  if (one("#sheet")) redraw("", "sheet=");
  showPanel(null);
  keepDraft();
}

function use(values) {
  const isTyped = one("#edit textarea") && isAnswerChanged() && one("#answer").value !== use.last;
  if (isTyped && !confirm("Replace what you have typed?")) return;
  useAnswer(values);
  use.last = one("#answer")?.value;
  showPanel("edit");
  keepDraft();
}

function move(step) {
  const links = all("nav li a");
  const target = links[links.findIndex((link) => link.ariaCurrent) + step];
  (target ?? (step > 0 ? one("[rel=next]") : null))?.click();
}

function onEnter(event) {
  const { target } = event;
  const isLine = target.matches("#sheet textarea:not(#json)") && !target.value.includes("\n");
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

document.addEventListener("click", ({ target }) => {
  const button = target.closest("#decision button");
  const id = button?.getAttribute("aria-controls");
  if (id) {
    if (!openPanel()) waitForALook(0); // to open a panel and send it is no slip
    showPanel(openPanel()?.id === id ? null : id);
    keepDraft();
  } else if (button?.matches("#to-sheet, #next-doubt")) toNextDoubt();
  else if (button?.id === "discard") discard();
  else if (button?.dataset.use) use(JSON.parse(button.dataset.use));
});

document.addEventListener("keydown", (event) => {
  if (event.isComposing) return;
  const isTyping = event.target.matches("input, textarea, select");
  if (event.repeat) {
    // A held key must not approve the whole queue.
    if (event.key === "Enter" && !event.target.matches("textarea")) event.preventDefault();
    return;
  }
  if (event.key === "Escape") {
    showPanel(null);
    return keepDraft();
  }
  if (event.key === "Enter") return onEnter(event);
  if (openPanel() || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const button = all("#decision [data-key]").find((item) => item.dataset.key === key);
  if (button) {
    event.preventDefault();
    button.click();
  } else if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
});

document.addEventListener("submit", async (event) => {
  if (event.target.id !== "decision") return;
  event.preventDefault();
  if (isUnseen()) return waitForALook(Math.max(unseenUntil - performance.now(), BETWEEN_PRESSES));
  if (isSending) return;
  isSending = true;
  let isLeaving = false;
  try {
    isLeaving = await send(event.target, event.submitter);
  } finally {
    isSending = Boolean(isLeaving);
  }
});

document.addEventListener("drafted", showButtons);
addEventListener("pageshow", (event) => event.persisted && location.reload());

// The name is kept from the moment that it is typed, and not only once something is decided.
one("[name=by][form]")?.addEventListener("input", ({ target }) => {
  const name = encodeURIComponent(target.value);
  document.cookie = `howsure_reviewer=${name}; path=/; max-age=31536000; samesite=lax`;
});

try {
  if (sessionStorage.howsureUnseen) waitForALook(FIRST_LOOK);
  delete sessionStorage.howsureUnseen;
} catch {
  waitForALook(FIRST_LOOK);
}
for (const turns of all(".turns")) turns.scrollTop = turns.scrollHeight;
const current = one("nav [aria-current]");
if (current) one("nav ol").scrollTop = current.offsetTop - one("nav ol").clientHeight / 2;
const panelLeftOpen = restoreDraft() ?? openPanel()?.id;
if (panelLeftOpen) showPanel(panelLeftOpen);
showButtons();
