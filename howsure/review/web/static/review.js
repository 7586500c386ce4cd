"use strict";

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const openPanel = () => one("fieldset:not([hidden])");

// A closed panel is disabled too, so that its fields are not sent.
function showPanel(id) {
  for (const button of all("[aria-controls]")) {
    const panel = document.getElementById(button.getAttribute("aria-controls"));
    panel.hidden = panel.disabled = panel.id !== id;
    button.setAttribute("aria-expanded", !panel.hidden);
  }
  const panel = openPanel();
  // Beside an edit, Approve would seem to approve the edit.
  for (const approve of all("button[value=approve]")) approve.disabled = Boolean(panel);
  if (panel) (one("input:checked", panel) ?? one("input, textarea", panel)).focus();
  else document.activeElement.blur();
}

function move(step) {
  const links = all("nav li a");
  const target = links[links.findIndex((link) => link.ariaCurrent) + step];
  (target ?? (step > 0 ? one("[rel=next]") : null))?.click();
}

for (const button of all("[aria-controls]")) {
  const id = button.getAttribute("aria-controls");
  button.addEventListener("click", () => showPanel(openPanel()?.id === id ? null : id));
}

document.addEventListener("keydown", (event) => {
  if (event.repeat || event.isComposing) return; // a held key must not approve the whole queue
  const panel = openPanel();
  const modified = event.ctrlKey || event.metaKey;
  if (event.key === "Escape") return showPanel(null);
  if (event.key === "Enter" && panel && (modified || event.target.matches("fieldset input"))) {
    event.preventDefault();
    return one("button", panel).click();
  }
  // With a panel open, a stray letter would throw away what was typed.
  if (panel || modified || event.altKey || event.target.matches("input, textarea")) return;
  const key = event.key.toLowerCase();
  const button = all("[data-key]").find((item) => item.dataset.key === key);
  if (button) {
    event.preventDefault();
    button.click();
  } else if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
});

// A double click would lose a race against itself.
let sent = false;
document.addEventListener("submit", (event) => {
  if (sent) event.preventDefault();
  sent = true;
  setTimeout(() => (sent = false), 3000);
});

// The name is kept from the moment that it is typed, and not only once something is decided.
one("[name=by][form]")?.addEventListener("input", ({ target }) => {
  const name = encodeURIComponent(target.value);
  document.cookie = `howsure_reviewer=${name}; path=/; max-age=31536000; samesite=lax`;
});

for (const turns of all(".source dl")) turns.scrollTop = turns.scrollHeight;
const current = one("nav [aria-current]");
if (current) one("nav ol").scrollTop = current.offsetTop - one("nav ol").clientHeight / 2;
if (openPanel()) showPanel(openPanel().id);
