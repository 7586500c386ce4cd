"use strict";

// What labelling adds to review.js: a number for each option, and the wait for the next score.

const NEXT_LOOK = 1000;
const picks = () => all(".picks button, #edit [type=checkbox]");
let digits = "";

// All numbers have as many digits, so that none is the beginning of another.
const numberOf = (index, count) => String(index + 1).padStart(String(count).length, "0");

function numberOptions() {
  picks().forEach((pick, index, { length }) => {
    const holder = pick.closest("label, button");
    if (one("kbd", holder)) return;
    const key = Object.assign(document.createElement("kbd"), { ariaHidden: true });
    key.textContent = numberOf(index, length);
    holder.prepend(key);
  });
}

function pickByDigit(digit) {
  const options = picks();
  digits += digit;
  if (digits.length < String(options.length).length) return;
  const pick = options[Number(digits) - 1];
  digits = "";
  if (pick?.matches("input") && !openPanel()) showPanel("edit");
  if (pick?.matches("input")) pick.focus(); // so that Enter sends
  pick?.click();
}

async function waitForScore() {
  const response = await fetch(`${ROOT}/`).catch(() => null);
  const page = await pageOf(response);
  const hasStopped = !page.body.hasChildNodes();
  if (hasStopped) one("main p").textContent = "The command has stopped. Run it again to go on.";
  if (hasStopped || one("[data-waiting]", page)) return setTimeout(waitForScore, NEXT_LOOK);
  stored(() => (sessionStorage.howsureUnseen = 1));
  location.replace(response.url);
}

document.addEventListener("keydown", (event) => {
  if (event.repeat || event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input:not([type=checkbox]), textarea, select")) return;
  if (/^\d$/.test(event.key)) return pickByDigit(event.key);
  if (event.key !== "Shift") digits = "";
});

numberOptions();
new MutationObserver(numberOptions).observe(one("main"), { childList: true }); // after a refusal
if (isUnseen()) waitForALook(BETWEEN_PRESSES); // a short row can be read in less than a review
if (one("[data-waiting]")) setTimeout(waitForScore, NEXT_LOOK / 4);
